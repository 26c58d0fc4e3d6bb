FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/gateway \
    && /opt/gateway/bin/pip wheel --no-deps --wheel-dir /wheel /source \
    && /opt/gateway/bin/pip install --no-cache-dir "$(echo /wheel/*.whl)[fleet,tracing]"

FROM python:3.11-slim
COPY --from=build /opt/gateway /opt/gateway
ENV PATH=/opt/gateway/bin:$PATH \
    HF_HOME=/models/hub \
    RERANK_GATEWAY_CACHE=/models/built \
    RERANK_GATEWAY_CONFIG=/config \
    RERANK_GATEWAY_DATA=/data
RUN useradd --uid 10001 --create-home gateway && install -d -o gateway /models /data
USER 10001

# Ranking once bakes the default model in, so that a replica starts without the hub.
RUN rerank-gateway init /tmp/starter \
    && rerank-gateway rank /tmp/starter/request.json --config /tmp/starter --data /tmp/starter \
        | grep '"degraded": false' \
    && rm -r /tmp/starter

VOLUME /data
EXPOSE 8080
HEALTHCHECK --start-period=2m CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["rerank-gateway"]
CMD ["serve", "--host", "0.0.0.0"]
