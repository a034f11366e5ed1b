BEGIN TRANSACTION;
CREATE TABLE bustriage_inbox (
	key_hash CHAR(32) NOT NULL,
	version SMALLINT NOT NULL,
	body_hash CHAR(32) NOT NULL,
	commits INTEGER NOT NULL,
	is_done BOOLEAN NOT NULL,
	polls INTEGER NOT NULL,
	poll_state VARCHAR(4096),
	keep_until DATETIME NOT NULL,
	PRIMARY KEY (key_hash)
);
INSERT INTO "bustriage_inbox" VALUES('0e241b3bf9e2e671cae11dcaac72ce7b',1,'a1a46864d4646ea0bbff70bc56160496',1,1,0,NULL,'2027-01-07 19:08:32.000000');
CREATE TABLE bustriage_outbox (
	key_hash CHAR(32) NOT NULL,
	commit_number INTEGER NOT NULL,
	send_number INTEGER NOT NULL,
	message TEXT NOT NULL,
	PRIMARY KEY (key_hash, commit_number, send_number)
);
INSERT INTO "bustriage_outbox" VALUES('0e241b3bf9e2e671cae11dcaac72ce7b',1,0,'{"entity": "receipts", "body": "cDE=", "system": {"message_id": "52d609413fd7b1325d6cba76d29f8595"}, "properties": {}, "secondsToLive": null, "scheduledAt": null}');
CREATE TABLE charges (
	id INTEGER NOT NULL,
	ref VARCHAR(40) NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "charges" VALUES(1,'p1');
CREATE INDEX ix_bustriage_inbox_keep_until ON bustriage_inbox (keep_until);
COMMIT;
