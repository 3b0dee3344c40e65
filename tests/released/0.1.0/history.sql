BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE batches (
	"order" TEXT NOT NULL, 
	start INTEGER NOT NULL, 
	stop INTEGER NOT NULL, 
	shift TEXT, 
	PRIMARY KEY ("order", start), 
	FOREIGN KEY("order") REFERENCES orders (id) ON DELETE CASCADE, 
	FOREIGN KEY(shift) REFERENCES shifts (id) ON DELETE SET NULL
);
CREATE TABLE firings (
	routine TEXT NOT NULL, 
	slot TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	runs TEXT NOT NULL, 
	fault TEXT, 
	PRIMARY KEY (routine, slot)
);
CREATE TABLE months (
	name TEXT NOT NULL, 
	used INTEGER NOT NULL, 
	conversations INTEGER, 
	PRIMARY KEY (name)
);
CREATE TABLE orders (
	id TEXT NOT NULL, 
	errand TEXT NOT NULL, 
	run TEXT, 
	placed DOUBLE NOT NULL, 
	total INTEGER NOT NULL, 
	claimed INTEGER NOT NULL, 
	note TEXT, 
	body BLOB NOT NULL, 
	outset BLOB, 
	PRIMARY KEY (id)
);
CREATE TABLE outbox (
	subject TEXT NOT NULL, 
	channel TEXT NOT NULL, 
	created DOUBLE NOT NULL, 
	due DOUBLE, 
	state TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	fault TEXT, 
	body BLOB NOT NULL, 
	PRIMARY KEY (subject, channel)
);
CREATE TABLE results (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	case_id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	played TEXT NOT NULL, 
	judged TEXT NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY (run, position), 
	FOREIGN KEY(run) REFERENCES runs ("key") ON DELETE CASCADE
);
INSERT INTO "results" VALUES(1,0,'crashes','errored','062f206992bbcf276aae13e7','74e174efa9c8c03ff547523f',CAST('{"case":"crashes","repeat":1,"status":"errored","error":{"source":"target","message":"ZeroDivisionError: division by zero (flow.py:10)"},"inputs":{"id":""},"expected":{"status":"sent"},"output":null,"trace":[{"kind":"tool","name":"find","args":{"id":""},"output":"sent","mocked":true}],"scores":[],"latency":null,"unscored":["exact_match","tool_order"]}' AS BLOB));
INSERT INTO "results" VALUES(1,1,'007-43e4857c','passed','437f28321f94f1692791c39e','74e174efa9c8c03ff547523f',CAST('{"case":"007-43e4857c","repeat":1,"status":"passed","error":null,"inputs":{"id":"007"},"expected":{"status":"sent"},"output":{"status":"sent","share":0.3333333333333333},"trace":[{"kind":"tool","name":"find","args":{"id":"007"},"output":"sent","mocked":true}],"scores":[{"value":1.0,"reason":"status is \"sent\"","passed":true,"check":"exact_match","label":"exact_match","classes":["sent","sent"]},{"value":1.0,"reason":"expected find, got find","passed":true,"check":"tool_order","label":"tool_order"}],"latency":0.001591}' AS BLOB));
INSERT INTO "results" VALUES(1,2,'b2-15856b72','failed','42b5d2452a7e2f6fca71e17f','00c1a356abb8dd06a655d1d6',CAST('{"case":"b2-15856b72","repeat":1,"status":"failed","error":null,"inputs":{"id":"B2"},"expected":{"status":"lost"},"output":{"status":"sent","share":0.5},"trace":[{"kind":"tool","name":"find","args":{"id":"B2"},"output":"sent","mocked":true}],"scores":[{"value":0.0,"reason":"status: expected \"lost\", got \"sent\"","passed":false,"check":"exact_match","label":"exact_match","classes":["lost","sent"]},{"value":1.0,"reason":"expected find, got find","passed":true,"check":"tool_order","label":"tool_order"}],"latency":0.040354}' AS BLOB));
INSERT INTO "results" VALUES(2,0,'rated','passed','38cd4a84647c0eb9e12a2036','34ffae3fe43ce792e6c4125f',CAST('{"case":"rated","repeat":1,"status":"passed","error":null,"inputs":{},"output":"Déjà sent.","trace":[{"kind":"message","role":"user","content":"Where is A1?"},{"kind":"attribute","name":"topic","value":"orders"},{"kind":"tool","name":"find","args":{"id":"Where is A1?"},"output":"sent","mocked":true},{"kind":"message","role":"assistant","content":"Déjà sent."}],"scores":[{"value":1.0,"reason":"the judge answered yes","passed":true,"check":"criterion","label":"criterion","cached":false,"question":"The agent answers.","basis":"44b3b43ec4555b8b"},{"value":null,"reason":"a person must rate it Good, Acceptable or Poor","passed":null,"check":"rating","label":"rating","choices":{"Good":true,"Acceptable":true,"Poor":false},"review":{"answer":"Good","author":"tester","time":"2027-01-07T06:27:41.362846Z","note":"Brief"}},{"value":1.0,"reason":"no handoff","passed":true,"check":"handoff","label":"No handoff"}],"conversation":{"id":"7fdc7bd9-00ae-45ab-bde8-27c5417a9155","turns":1,"ended":"script_ended","outcome":"answered","retries":[]},"scorecard":{"value":1.0,"reason":"the pass mark is 0.8","passed":true,"check":"scorecard","label":"scorecard: quality","cached":false,"marks":[{"name":"helpful","rating":"yes","reason":"the judge answered yes","by":"model"},{"name":"respectful","rating":"yes","reason":"the judge answered yes","by":"model"},{"name":"clear","rating":"yes","reason":"the judge answered yes","by":"model"}],"version":"4339e5ff","question":"Statement: The agent tries to help the user.\nIs it true?","basis":"ba9653e71f0ed86b"},"latency":0.000557,"usage":[{"kind":"model","model":"fake-1","role":"judge","seconds":0.005707}]}' AS BLOB));
INSERT INTO "results" VALUES(2,1,'handed-off','failed','a888b27506016c9fe53cb7dd','149abff3195a844e3ae4dddc',CAST('{"case":"handed-off","repeat":1,"status":"failed","error":null,"inputs":{},"output":"Déjà sent.\n\nDéjà sent.","trace":[{"kind":"message","role":"user","content":"Hello"},{"kind":"attribute","name":"topic","value":"orders"},{"kind":"tool","name":"find","args":{"id":"Hello"},"output":"sent","mocked":true},{"kind":"message","role":"assistant","content":"Déjà sent."},{"kind":"message","role":"user","content":"A person, please"},{"kind":"attribute","name":"topic","value":"orders"},{"kind":"handoff","team":"support"},{"kind":"tool","name":"find","args":{"id":"A person, please"},"output":"sent","mocked":true},{"kind":"message","role":"assistant","content":"Déjà sent."}],"scores":[{"value":1.0,"reason":"the judge answered yes","passed":true,"check":"criterion","label":"criterion","cached":false,"question":"The agent answers.","basis":"5dfd62b71bf50605","review":{"answer":"fail","author":"tester","time":"2027-01-07T06:27:42.476344Z","note":""}},{"value":0.0,"reason":"handed off to the team support; expected none. No handoff is the default check. To change it, add `handoff: any`, `handoff: {team: NAME}`, `handoff: {workflow: NAME}` or `handoff: ignore`.","passed":false,"check":"handoff","label":"No handoff"}],"conversation":{"id":"eb94f517-8fcb-4272-8531-8b6e62825c92","turns":2,"ended":"handed_off","outcome":"handed_to_team","retries":[]},"scorecard":{"value":1.0,"reason":"the pass mark is 0.8","passed":true,"check":"scorecard","label":"scorecard: quality","cached":false,"marks":[{"name":"helpful","rating":"yes","reason":"the judge answered yes","by":"model"},{"name":"respectful","rating":"yes","reason":"the judge answered yes","by":"model"},{"name":"clear","rating":"yes","reason":"the judge answered yes","by":"model"}],"version":"4339e5ff","question":"Statement: The agent tries to help the user.\nIs it true?","basis":"191bc7c07556f4a0"},"latency":0.004476,"usage":[{"kind":"model","model":"fake-1","role":"judge","seconds":0.003083}]}' AS BLOB));
CREATE TABLE reviews (
	"key" INTEGER NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "reviews" VALUES(1,CAST('{"trace":"7156c12bfb3b812734a19eb6","asked":"03471d8b87112ea5","review":{"answer":"Good","author":"tester","time":"2027-01-07T06:27:41.362846Z","note":"Brief"},"run":"2c6947f9a1","case":"rated","question":"How good is the answer?","model":null,"judged":null,"passed":true}' AS BLOB));
INSERT INTO "reviews" VALUES(2,CAST('{"trace":"4ff8384ec989aa25567114c7","asked":"5dfd62b71bf50605","review":{"answer":"fail","author":"tester","time":"2027-01-07T06:27:42.476344Z","note":""},"run":"2c6947f9a1","case":"handed-off","question":"The agent answers.","model":"openai:fake","judged":true,"passed":false}' AS BLOB));
CREATE TABLE runs (
	"key" INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	eval TEXT NOT NULL, 
	release TEXT NOT NULL, 
	state TEXT NOT NULL, 
	started DOUBLE NOT NULL, 
	stop_requested BOOLEAN NOT NULL, 
	host TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	heartbeat DOUBLE NOT NULL, 
	body BLOB NOT NULL, 
	definition BLOB NOT NULL, 
	case_ids BLOB NOT NULL, 
	PRIMARY KEY ("key"), 
	UNIQUE (id)
);
INSERT INTO "runs" VALUES(1,'d5346570c2','points','main','complete',1.79930325967952203748e+09,0,'host',2795,1.79930325976051115992e+09,CAST('{"id":"d5346570c2","eval":"points","name":"","file":"evals/points.yaml","release":"main","state":"complete","stale":false,"changed":[],"summary":{"total":3,"passed":1,"failed":1,"errored":1,"pending":0,"skipped":0,"pass_rate":0.3333333333333333,"interval":[0.06149194472039621,0.7923403991979522],"pass_k":{"1":0.3333333333333333},"flaky":[],"reviewed":0,"checks":[{"check":"exact_match","total":3,"scored":2,"passed":1,"mean":0.5,"classes":[],"confusions":[]},{"check":"tool_order","total":3,"scored":2,"passed":2,"mean":1.0,"classes":[],"confusions":[]}],"latency":{"mean":0.0209725,"median":0.001591,"p95":0.040354},"usage":{"target":{"calls":0,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{},"timed":2,"seconds":0.041945,"slowest":0.040354}}},"min_pass_rate":1,"baseline":null,"note":null,"started":"2027-01-07T06:27:39.679522Z","finished":"2027-01-07T06:27:39.821993Z","author":"tester","commit":null,"target":"flow:answer","target_version":null,"node":null,"procedure":null,"scorecard":null,"models":{},"options":{"model":"openai:fake"},"sample":0,"rescored_from":null,"sight":{"kinds":["attribute","handoff","tool"],"names":{"tool":["find"]}},"digests":{"target":"81a10a494b4b98f8654180d8","setup":"916f59e9af6e3543c48679d7","checks":"94329d8cd436a35742f923cc"},"files":{"evals/points.yaml":"267a1270e6d9f3dd","evals/points.csv":"2e7fb27885ea3f4f","flow.py":"e51fe3e33699d61e"},"basis":{"since":1799303259682847498,"meanings":{"evals/points.yaml":"dd5e26da89b7ed48","evals/points.csv":"3915f7d708a3f01f"},"agent":"4a0e0f4403d86c66","models":"71857576257465c7","surveyed":"all"}}' AS BLOB),CAST('{"version":1,"target":"flow:answer","mocks":{"find":{"returns":"sent"}},"checks":[{"exact_match":{"field":"status"}},{"tool_order":["find"]}],"cases":[{"id":"crashes","inputs":{"id":""},"expected":{"status":"sent"}},{"file":"points.csv"}]}' AS BLOB),CAST('["crashes","007-43e4857c","b2-15856b72"]' AS BLOB));
INSERT INTO "runs" VALUES(2,'2c6947f9a1','talks','main','complete',1.7993032598264279366e+09,0,'host',2795,1.79930326011485505104e+09,CAST('{"id":"2c6947f9a1","eval":"talks","name":"","file":"evals/talks.yaml","release":"main","state":"complete","stale":false,"changed":[],"summary":{"total":2,"passed":1,"failed":1,"errored":0,"pending":0,"skipped":0,"pass_rate":0.5,"interval":[0.09453120573423074,0.9054687942657693],"pass_k":{"1":0.5},"flaky":[],"reviewed":2,"checks":[{"check":"criterion","total":2,"scored":2,"passed":1,"mean":0.5,"classes":[],"confusions":[]},{"check":"rating","total":1,"scored":1,"passed":1,"mean":1.0,"classes":[],"confusions":[]},{"check":"No handoff","total":2,"scored":2,"passed":1,"mean":0.5,"classes":[],"confusions":[]}],"latency":{"mean":0.0025165,"median":0.000557,"p95":0.004476},"usage":{"target":{"calls":0,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{},"timed":2,"seconds":0.005033,"slowest":0.004476},"judge":{"calls":2,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{"fake-1":2},"timed":2,"seconds":0.00879,"slowest":0.005707}},"scorecard":{"check":"scorecard: quality","total":2,"scored":2,"passed":2,"mean":1.0,"classes":[],"confusions":[]},"conversations":{"outcomes":{"answered":1,"handed_to_team":1},"endings":{"script_ended":1,"handed_off":1},"turns":3,"retries":0}},"min_pass_rate":1.0,"baseline":null,"note":null,"started":"2027-01-07T06:27:39.826428Z","finished":"2027-01-07T06:27:40.137454Z","author":"tester","commit":null,"target":"flow:reply","target_version":null,"node":null,"procedure":null,"scorecard":{"name":"Quality","description":"The default card. A scorecards/quality.yaml in your project takes its place.","pass_mark":0.8,"criteria":[{"name":"helpful","question":"The agent tries to help the user.","weight":3.0},{"name":"respectful","question":"The agent is polite to the user.","weight":2.0,"critical":true},{"name":"clear","question":"The agent writes in plain, understandable words."}]},"models":{"judge":"openai:fake"},"options":{"model":"openai:fake"},"sample":0,"estimate":{"eval":"talks","plays":2,"roles":{"target":{"calls":null,"cost":null,"earlier_run":null,"unknown":"it has reported no model calls so far"},"judge":{"calls":2,"cost":null,"earlier_run":null,"unknown":"openai:fake has no known price"}},"cost":null,"known_cost":0.0,"list_price":false},"rescored_from":null,"sight":{"kinds":["attribute","handoff","tool"],"names":{"tool":["find"]}},"digests":{"target":"3826c4efdf109f81da9f71c1","setup":"916f59e9af6e3543c48679d7","checks":"a4655a5965c11c8f0a4a9f92"},"files":{"evals/talks.yaml":"6cffea0580d59b6c","scorecards/quality.yaml":"","flow.py":"e51fe3e33699d61e"},"basis":{"since":1799303259830406139,"meanings":{"evals/talks.yaml":"50144bf3d4d70bf2","scorecards/quality.yaml":"299314b5c263e855"},"agent":"4a0e0f4403d86c66","models":"71857576257465c7","surveyed":"all"}}' AS BLOB),CAST('{"version":1,"target":"flow:reply","scorecard":"quality","mocks":{"find":{"returns":"sent"}},"checks":[{"criterion":"The agent answers."}],"cases":[{"id":"rated","customer":{"script":["Where is A1?"]},"checks":["rating"]},{"id":"handed-off","customer":{"script":["Hello","A person, please"]}}]}' AS BLOB),CAST('["rated","handed-off"]' AS BLOB));
CREATE TABLE schedules (
	routine TEXT NOT NULL, 
	schedule TEXT NOT NULL, 
	reached TEXT NOT NULL, 
	PRIMARY KEY (routine, schedule)
);
CREATE TABLE shifts (
	id TEXT NOT NULL, 
	"order" TEXT NOT NULL, 
	worker TEXT NOT NULL, 
	refusal TEXT, 
	shares BLOB, 
	PRIMARY KEY (id), 
	FOREIGN KEY("order") REFERENCES orders (id) ON DELETE CASCADE
);
CREATE TABLE tokens (
	digest TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	label TEXT, 
	created DOUBLE NOT NULL, 
	expires DOUBLE, 
	PRIMARY KEY (digest), 
	FOREIGN KEY(owner) REFERENCES users (name) ON DELETE CASCADE
);
CREATE TABLE traces (
	"key" INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	source TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY ("key"), 
	UNIQUE (id)
);
INSERT INTO "traces" VALUES(1,'f253c18495','try','4ddd47162f1ac54c06f7b3a5',CAST('{"id":"f253c18495","source":"try","name":"points","started":"2027-01-07T06:27:43.253923Z","inputs":{"id":"A1"},"output":{"status":"sent","share":0.5},"trace":[{"kind":"tool","name":"find","args":{"id":"A1"},"output":"sent","mocked":true}],"error":null,"latency":0.000732,"data":{},"tags":[],"sight":{"kinds":["attribute","handoff","tool"],"names":{"tool":["find"]}},"target":"flow:answer","node":null}' AS BLOB));
CREATE TABLE users (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	password TEXT, 
	PRIMARY KEY (name)
);
INSERT INTO "users" VALUES('reader','view',NULL);
CREATE TABLE verdicts (
	"key" TEXT NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "verdicts" VALUES('7d58adcc3442c571863c6e6ae19c2ba6b1cf7612',CAST('[{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false},{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false},{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false},{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false}]' AS BLOB));
INSERT INTO "verdicts" VALUES('2f3ae86a84b989efd9116483e3ee45743fa1aae6',CAST('[{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false},{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false},{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false},{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false}]' AS BLOB));
CREATE TABLE workers (
	id TEXT NOT NULL, 
	host TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	folder TEXT NOT NULL, 
	concurrency INTEGER, 
	errand TEXT, 
	heartbeat DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
CREATE INDEX ix_runs_eval ON runs (eval);
CREATE INDEX ix_runs_started ON runs (started);
CREATE INDEX ix_firings_time ON firings (time);
CREATE INDEX ix_outbox_due ON outbox (due);
COMMIT;