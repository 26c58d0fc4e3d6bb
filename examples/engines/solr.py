"""Start Solr and the gateway on loopback, and rank each form of its responses."""

import shutil
import tempfile
from pathlib import Path

from examples.engines.shop import (
    PRODUCTS,
    QUERY,
    Gateway,
    from_conda,
    http,
    running,
    values,
    with_sku,
)
from tests.server import free_port

PACKAGE = "apache-solr=10.0.0"
CONFIG = """<config>
  <luceneMatchVersion>LATEST</luceneMatchVersion>
  <schemaFactory class="ClassicIndexSchemaFactory"/>
  <requestHandler name="/select" class="solr.SearchHandler"/>
</config>"""
SCHEMA = """<schema name="shop" version="1.7">
  <uniqueKey>KEY</uniqueKey>
  <fieldType name="string" class="solr.StrField"/>
  <fieldType name="text" class="solr.TextField">
    <analyzer><tokenizer name="standard"/><filter name="lowercase"/></analyzer>
  </fieldType>
  <field name="KEY" type="string"/>
  <field name="category" type="string"/>
  <field name="title" type="text" multiValued="true"/>
  <dynamicField name="*" type="text" multiValued="true"/>
</schema>"""
KEYS = {"products": "id", "by-sku": "sku"}


def check(url, gateway):
    def search(core="products", **asked):
        asked = {"q": QUERY, "df": "title", "fl": "*,score", "rows": 50} | asked
        return http.get(f"{url}/{core}/select", params=asked).json()

    for core, products in {"products": PRODUCTS, "by-sku": list(map(with_sku, PRODUCTS))}.items():
        http.post(f"{url}/{core}/update?commit=true", json=products).raise_for_status()
    group = {"group": "true", "group.field": "category", "group.limit": 2}
    forms = {
        "scored": search(),
        "without scores": search(fl="*"),
        "collapsed": search(fq="{!collapse field=category}", expand="true"),
    }
    for form, response in forms.items():
        gateway.check(form, response, values(response["response"]["docs"], "id"))
    by_sku = search("by-sku")
    gateway.check("another unique key", by_sku, values(by_sku["response"]["docs"], "sku"))
    grouped, simple = search(**group), search(**group, **{"group.format": "simple"})
    ids = values(simple["grouped"]["category"]["doclist"]["docs"], "id")
    gateway.check("groups", grouped, ids, best_first=False)
    gateway.check("groups in one list", simple, ids, best_first=False)
    gateway.check("no hits", search(q="zzzzzz"), [])
    gateway.check("no groups", search(q="zzzzzz", **group), [])
    cut = search(shards=f"{url}/products,{url}/absent", **{"shards.tolerant": "true"})
    ids = values(cut["response"]["docs"], "id")
    gateway.check("a lost shard", cut, ids, warnings=["partial_search"])
    gateway.check_refusal("an error", search(sort="nonsense"), "engine's error")


def main():
    prefix, port = from_conda("solr", PACKAGE), free_port()
    program, url = prefix / "libexec/apache-solr", f"http://127.0.0.1:{port}/solr"
    with tempfile.TemporaryDirectory(prefix="solr-") as scratch:
        home = Path(scratch, "home")
        for core, key in KEYS.items():
            (home / core / "conf").mkdir(parents=True)
            (home / core / "core.properties").touch()
            (home / core / "conf/solrconfig.xml").write_text(CONFIG)
            (home / core / "conf/schema.xml").write_text(SCHEMA.replace("KEY", key))
        shutil.copy(program / "server/solr/solr.xml", home)
        env = {
            "SOLR_JAVA_HOME": str(prefix / "lib/jvm"),
            "SOLR_HOST_BIND": "127.0.0.1",
            "SOLR_LOGS_DIR": scratch,
            "SOLR_PID_DIR": scratch,
            "SOLR_OPTS": f"-Dsolr.security.allow.urls={url}",  # It is its own shards' host.
            "STOP_PORT": str(free_port()),
        }
        command = [program / "bin/solr", "start", "--foreground", "--force", "--user-managed"]
        command += ["--port", str(port), "--solr-home", home]
        with running(command, f"{url}/by-sku/select?q=*:*", scratch, env), Gateway() as gateway:
            check(url, gateway)


if __name__ == "__main__":
    main()
