-- A SQLite database as release 0.1.0 wrote it, at revision 1. Never edit it.
BEGIN TRANSACTION;
CREATE TABLE erasures (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	user_hash TEXT NOT NULL,
	time DOUBLE NOT NULL,
	expires DOUBLE NOT NULL
);
INSERT INTO "erasures" VALUES(1,'539802789839342ce91fcc92e9937b02',1.79906764554633808133e+09,1.80165964554633808132e+09);
CREATE TABLE feedback (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	tenant TEXT NOT NULL,
	request_id TEXT NOT NULL,
	event_id TEXT,
	item_id TEXT NOT NULL,
	type TEXT NOT NULL,
	time DOUBLE NOT NULL,
	dwell_ms DOUBLE,
	value DOUBLE,
	received DOUBLE NOT NULL,
	expires DOUBLE NOT NULL
);
INSERT INTO "feedback" VALUES(1,'acme','before sign-in',NULL,'a','click',1.79906764554120159145e+09,NULL,NULL,1.79906764554120159145e+09,4.95266764554120159135e+09);
INSERT INTO "feedback" VALUES(2,'acme','stranger',NULL,'a','click',1.79906764554120159145e+09,NULL,NULL,1.79906764554120159145e+09,4.95266764554120159135e+09);
CREATE TABLE gateway_schema (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT gateway_schema_pkc PRIMARY KEY (version_num)
);
INSERT INTO "gateway_schema" VALUES('0001');
CREATE TABLE hash_keys (
	name TEXT NOT NULL,
	secret BLOB NOT NULL,
	PRIMARY KEY (name)
);
INSERT INTO "hash_keys" VALUES('ids',X'0000000000000000000000000000000000000000000000000000000000000000');
CREATE TABLE leases (
	scope TEXT NOT NULL,
	starts BIGINT NOT NULL,
	ends BIGINT NOT NULL,
	worker BIGINT NOT NULL,
	leased BIGINT NOT NULL,
	spent BIGINT NOT NULL,
	PRIMARY KEY (scope, starts, ends, worker)
);
INSERT INTO "leases" VALUES('tenant:acme',1799020800,1799107200,1966983559150931302,250000000,250000000);
CREATE TABLE requests (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	request_id TEXT NOT NULL,
	tenant TEXT NOT NULL,
	time DOUBLE NOT NULL,
	expires DOUBLE NOT NULL,
	pipeline TEXT NOT NULL,
	policy_version TEXT NOT NULL,
	"query" TEXT NOT NULL,
	locale TEXT,
	user_hash TEXT,
	session_hash TEXT,
	page_offset BIGINT NOT NULL,
	shown BIGINT NOT NULL,
	provider TEXT,
	degraded BOOLEAN NOT NULL,
	cost_usd DOUBLE,
	latency_ms DOUBLE NOT NULL,
	cache_hits INTEGER NOT NULL,
	cache_misses INTEGER NOT NULL,
	experiment TEXT,
	experiment_version TEXT,
	arm TEXT,
	experiment_detail TEXT,
	attributes TEXT NOT NULL,
	ids TEXT NOT NULL,
	relevance BLOB NOT NULL,
	capture BLOB,
	features BLOB
);
INSERT INTO "requests" VALUES(1,'before sign-in','acme',1.79906764553013682368e+09,4.95266764553013706228e+09,'default','9f2c1a','red backpack',NULL,NULL,'c90b1b9629d395a238a7e8affb72b5f7',0,2,NULL,0,0.0,0.0,0,0,NULL,NULL,NULL,NULL,'{}','["a",7]',X'0000003F0000C07F',NULL,NULL);
INSERT INTO "requests" VALUES(2,'as a guest','acme',1.79906764553017377858e+09,4.95266764553017425519e+09,'default','9f2c1a','red backpack',NULL,'d8847b654f8685ebcb6a03aac49cc13a','c90b1b9629d395a238a7e8affb72b5f7',0,2,NULL,0,0.0,0.0,0,0,NULL,NULL,NULL,NULL,'{}','["a",7]',X'0000003F0000C07F',NULL,NULL);
INSERT INTO "requests" VALUES(3,'signed in','acme',1.79906764553017926213e+09,4.95266764553017902394e+09,'default','9f2c1a','red backpack',NULL,'c377cbc72eaf0066a1431651f5cc2e56','c90b1b9629d395a238a7e8affb72b5f7',0,2,NULL,0,0.0,0.0,0,0,NULL,NULL,NULL,NULL,'{}','["a",7]',X'0000003F0000C07F',X'7801AB562A2C4D2DAA54B2522A4A4D51484A4CCE2E0062A55A00697B087C',NULL);
INSERT INTO "requests" VALUES(4,'no real session','acme',1.79906764553018498425e+09,4.95266764553018474593e+09,'default','9f2c1a','red backpack',NULL,'c377cbc72eaf0066a1431651f5cc2e56','61b1175cf20208859c299aba188f3a18',0,2,NULL,0,0.0,0.0,0,0,NULL,NULL,NULL,NULL,'{}','["a",7]',X'0000003F0000C07F',NULL,NULL);
INSERT INTO "requests" VALUES(5,'stranger','acme',1.79906764553018832207e+09,4.95266764553018856058e+09,'default','9f2c1a','red backpack',NULL,NULL,'61b1175cf20208859c299aba188f3a18',0,2,NULL,0,0.0,0.0,0,0,NULL,NULL,NULL,NULL,'{}','["a",7]',X'0000003F0000C07F',NULL,NULL);
CREATE TABLE shadows (
	seq INTEGER NOT NULL,
	tenant TEXT NOT NULL,
	request_id TEXT NOT NULL,
	result TEXT NOT NULL,
	expires DOUBLE NOT NULL,
	PRIMARY KEY (seq)
);
INSERT INTO "shadows" VALUES(1,'acme','signed in','{}',4.95266764554356765746e+09);
CREATE TABLE usage (
	id BIGINT NOT NULL,
	hour BIGINT NOT NULL,
	tenant TEXT NOT NULL,
	pipeline TEXT NOT NULL,
	provider TEXT,
	requests BIGINT NOT NULL,
	degraded BIGINT NOT NULL,
	latency_us BIGINT NOT NULL,
	cache_hits BIGINT NOT NULL,
	cache_misses BIGINT NOT NULL,
	calls BIGINT NOT NULL,
	unpriced_calls BIGINT NOT NULL,
	cost BIGINT NOT NULL,
	estimated_cost BIGINT NOT NULL,
	background_cost BIGINT NOT NULL,
	within_1_ms BIGINT NOT NULL,
	within_2_ms BIGINT NOT NULL,
	within_5_ms BIGINT NOT NULL,
	within_10_ms BIGINT NOT NULL,
	within_20_ms BIGINT NOT NULL,
	within_35_ms BIGINT NOT NULL,
	within_50_ms BIGINT NOT NULL,
	within_75_ms BIGINT NOT NULL,
	within_100_ms BIGINT NOT NULL,
	within_150_ms BIGINT NOT NULL,
	within_200_ms BIGINT NOT NULL,
	within_300_ms BIGINT NOT NULL,
	within_400_ms BIGINT NOT NULL,
	within_500_ms BIGINT NOT NULL,
	within_750_ms BIGINT NOT NULL,
	within_1000_ms BIGINT NOT NULL,
	within_1500_ms BIGINT NOT NULL,
	within_2000_ms BIGINT NOT NULL,
	within_3000_ms BIGINT NOT NULL,
	within_5000_ms BIGINT NOT NULL,
	within_10000_ms BIGINT NOT NULL,
	within_600000_ms BIGINT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "usage" VALUES(828762629082603406,1799067600,'acme','default','cohere',0,0,0,0,0,1,0,250000000,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0);
CREATE INDEX usage_by_hour ON usage (hour);
CREATE INDEX usage_by_tenant ON usage (tenant, hour);
CREATE INDEX requests_by_expiry ON requests (expires);
CREATE INDEX requests_by_experiment ON requests (tenant, experiment, experiment_version, time, seq) WHERE experiment IS NOT NULL;
CREATE UNIQUE INDEX requests_by_id ON requests (request_id, tenant);
CREATE INDEX requests_by_time ON requests (tenant, time, seq);
CREATE INDEX requests_by_user ON requests (user_hash) WHERE user_hash IS NOT NULL;
CREATE UNIQUE INDEX feedback_by_event ON feedback (event_id, tenant) WHERE event_id IS NOT NULL;
CREATE INDEX feedback_by_expiry ON feedback (expires);
CREATE INDEX feedback_by_request ON feedback (request_id, tenant);
CREATE INDEX shadows_by_expiry ON shadows (expires);
CREATE UNIQUE INDEX shadows_by_request ON shadows (request_id, tenant);
CREATE INDEX erasures_by_time ON erasures (time);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('requests',5);
INSERT INTO "sqlite_sequence" VALUES('feedback',2);
INSERT INTO "sqlite_sequence" VALUES('erasures',1);
COMMIT;
