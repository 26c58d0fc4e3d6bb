FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/gateway \
    && /opt/gateway/bin/pip wheel --no-deps --wheel-dir /wheel /source \
    && /opt/gateway/bin/pip install --no-cache-dir "$(echo /wheel/*.whl)[docker]"

FROM python:3.11-slim
# LightGBM, which `train ltr` uses, needs OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -r /var/lib/apt/lists/*
COPY --from=build /opt/gateway /opt/gateway
ENV PATH=/opt/gateway/bin:$PATH \
    HF_HOME=/models/hub \
    RERANK_GATEWAY_CACHE=/models/built \
    RERANK_GATEWAY_CONFIG=/config \
    RERANK_GATEWAY_DATA=/data \
    RERANK_GATEWAY_LISTEN_PORT=8080
# Until a folder is mounted over it: one tenant on the local model, with its key in a variable.
RUN mkdir -p /config/tenants \
    && echo '{}' > /config/gateway.yaml \
    && echo 'api_keys_env: [RERANK_GATEWAY_KEY]' > /config/tenants/default.yaml
# Some platforms choose the user themselves, so any may write here.
RUN useradd --uid 10001 --create-home gateway && install -d -o gateway -m 0777 /models /data
USER 10001

# Ranking once bakes the default model in, so that a replica starts without the hub.
RUN rerank-gateway init /tmp/starter \
    && rerank-gateway rank /tmp/starter/request.json --config /tmp/starter --data /tmp/starter \
        | grep '"degraded": false' \
    && rm -r /tmp/starter \
    && chmod -R a+rwX /models

VOLUME /data
EXPOSE 8080
HEALTHCHECK --start-period=2m CMD ["python", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['RERANK_GATEWAY_LISTEN_PORT'])); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["rerank-gateway"]
CMD ["serve", "--host", "0.0.0.0"]
