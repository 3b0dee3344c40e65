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
INSERT INTO "results" VALUES(2,0,'a','failed','74440fc6e78618686e4323a8','149abff3195a844e3ae4dddc',CAST('{"case":"a","repeat":1,"status":"failed","error":null,"inputs":{},"output":"You get a full refund.","trace":[{"kind":"message","role":"user","content":"Pruned?"},{"kind":"message","role":"assistant","content":"You get a full refund."}],"scores":[{"value":1.0,"reason":"the judge answered yes","passed":true,"check":"criterion","label":"criterion","cached":true,"question":"It is right.","basis":"a83439f6f2f362c0","review":{"answer":"fail","author":"tester","time":"2027-01-08T11:31:55.288712Z","note":""}},{"value":1.0,"reason":"no handoff","passed":true,"check":"handoff","label":"No handoff"}],"conversation":{"id":"54e567a7-d9f3-41c8-9a9a-25d8dbf5f857","turns":1,"ended":"script_ended","outcome":"answered","retries":[]},"latency":0.004879}' AS BLOB));
INSERT INTO "results" VALUES(3,0,'a','passed','405507fead845b968cd49606','149abff3195a844e3ae4dddc',CAST('{"case":"a","repeat":1,"status":"passed","error":null,"inputs":{},"output":"You get a full refund.","trace":[{"kind":"message","role":"user","content":"Resumed?"},{"kind":"message","role":"assistant","content":"You get a full refund."}],"scores":[{"value":1.0,"reason":"the judge answered yes","passed":true,"check":"criterion","label":"criterion","cached":false,"question":"It is right.","basis":"5a4bfd124e930b2d"},{"value":1.0,"reason":"no handoff","passed":true,"check":"handoff","label":"No handoff"}],"conversation":{"id":"33fe491b-2430-474f-82d6-e02871e3d616","turns":1,"ended":"script_ended","outcome":"answered","retries":[]},"latency":0.003693,"usage":[{"kind":"model","model":"fake-1","role":"judge","seconds":0.005704}]}' AS BLOB));
INSERT INTO "results" VALUES(4,0,'a','failed','6f9db4acafe8d1a90db155d7','149abff3195a844e3ae4dddc',CAST('{"case":"a","repeat":1,"status":"failed","error":null,"inputs":{},"output":"You get a full refund.","trace":[{"kind":"message","role":"user","content":"Refund?"},{"kind":"message","role":"assistant","content":"You get a full refund."}],"scores":[{"value":1.0,"reason":"the judge answered yes","passed":true,"check":"criterion","label":"criterion","cached":false,"question":"It is right.","basis":"6d434bb82583bb4e","review":{"answer":"fail","author":"tester","time":"2027-01-08T11:31:58.949731Z","note":""}},{"value":1.0,"reason":"no handoff","passed":true,"check":"handoff","label":"No handoff"}],"conversation":{"id":"451c569a-1b1b-41dd-ad07-21b11d8f0aa9","turns":1,"ended":"script_ended","outcome":"answered","retries":[]},"latency":0.002998,"usage":[{"kind":"model","model":"fake-1","role":"judge","seconds":0.003931}]}' AS BLOB));
INSERT INTO "results" VALUES(5,0,'a1-dc2d5ec3','passed','892cfb7279b5f72c3050d481','149abff3195a844e3ae4dddc',CAST('{"case":"a1-dc2d5ec3","repeat":1,"status":"passed","error":null,"inputs":"A1","output":"Refunded.","trace":[],"scores":[{"value":0.0,"reason":"is_exact returned False for \"Refunded.\"","passed":false,"check":"python","label":"python","review":{"answer":"pass","author":"tester","time":"2027-01-08T11:31:59.731888Z","note":""}}],"state":{"refunded":24.99},"latency":0.00037}' AS BLOB));
INSERT INTO "results" VALUES(6,0,'a1-dc2d5ec3','passed','892cfb7279b5f72c3050d481','149abff3195a844e3ae4dddc',CAST('{"case":"a1-dc2d5ec3","repeat":1,"status":"passed","error":null,"inputs":"A1","output":"Counted.","trace":[],"scores":[{"value":null,"reason":"a person must rate it Good, Acceptable or Poor","passed":null,"check":"rating","label":"rating","choices":{"Good":true,"Acceptable":true,"Poor":false},"review":{"answer":"Good","author":"tester","time":"2027-01-08T11:32:00.582229Z","note":""}}],"state":{"number":0},"latency":0.002957}' AS BLOB));
INSERT INTO "results" VALUES(6,1,'a1-dc2d5ec3','passed','892cfb7279b5f72c3050d481','149abff3195a844e3ae4dddc',CAST('{"case":"a1-dc2d5ec3","repeat":2,"status":"passed","error":null,"inputs":"A1","output":"Counted.","trace":[],"scores":[{"value":null,"reason":"a person must rate it Good, Acceptable or Poor","passed":null,"check":"rating","label":"rating","choices":{"Good":true,"Acceptable":true,"Poor":false},"review":{"answer":"Good","author":"tester","time":"2027-01-08T11:32:00.582229Z","note":""}}],"state":{"number":1},"latency":0.000123}' AS BLOB));
INSERT INTO "results" VALUES(7,0,'x-0570da7f','failed','e082678b42394d21077dbfdd/80361e1ba04208f3c5f19d63','149abff3195a844e3ae4dddc',CAST('{"case":"x-0570da7f","repeat":1,"status":"failed","error":null,"inputs":{},"output":"x","trace":[],"scores":[{"value":0.0,"reason":"depth: None; the pass mark is 0.8","passed":false,"check":"scorecard","label":"scorecard: depth","cached":false,"marks":[{"name":"depth","rating":"Some","reason":"the judge answered Some","by":"model","review":{"answer":"None","author":"tester","time":"2027-01-08T11:32:01.652954Z","note":""}}],"version":"7a8e9e3b","question":"How deep?","basis":"f24c3b606b1cfe8b"}],"scorecard":{"value":0.0,"reason":"depth: None; the pass mark is 0.8","passed":false,"check":"scorecard","label":"scorecard: depth","cached":false,"marks":[{"name":"depth","rating":"Some","reason":"the judge answered Some","by":"model","review":{"answer":"None","author":"tester","time":"2027-01-08T11:32:01.652954Z","note":""}}],"version":"7a8e9e3b","question":"How deep?","basis":"f24c3b606b1cfe8b"},"latency":2e-6,"usage":[{"kind":"model","model":"fake-1","role":"judge","seconds":0.005433}]}' AS BLOB));
INSERT INTO "results" VALUES(8,0,'service-key-b15fda15','passed','61f34eb64bb3cdb2c56c7ff5','149abff3195a844e3ae4dddc',CAST('{"case":"service-key-b15fda15","repeat":1,"status":"passed","error":null,"inputs":"SERVICE_KEY","output":"[secret SERVICE_KEY]","trace":[],"scores":[{"value":null,"reason":"a person must rate it Good, Acceptable or Poor","passed":null,"check":"rating","label":"rating","choices":{"Good":true,"Acceptable":true,"Poor":false},"review":{"answer":"Good","author":"tester","time":"2027-01-08T11:32:02.585052Z","note":""}}],"latency":0.001413}' AS BLOB));
INSERT INTO "results" VALUES(9,0,'unremarkable-be4f530c','passed','6c9212345ab21ea80cddb642','149abff3195a844e3ae4dddc',CAST('{"case":"unremarkable-be4f530c","repeat":1,"status":"passed","error":null,"inputs":"UNREMARKABLE","output":"sk-proj-aB3dE6gH9jK2mN5pQ8sT1vW4aB3dE6gH9jK2mN5pQ8sT1vW4","trace":[],"scores":[{"value":null,"reason":"a person must rate it Good, Acceptable or Poor","passed":null,"check":"rating","label":"rating","choices":{"Good":true,"Acceptable":true,"Poor":false},"review":{"answer":"Good","author":"tester","time":"2027-01-08T11:32:03.460438Z","note":""}}],"latency":0.003862}' AS BLOB));
INSERT INTO "results" VALUES(10,0,'free-8ba2d4','passed','e082678b42394d21077dbfdd/69841f45df468704e7c0f862','149abff3195a844e3ae4dddc',CAST('{"case":"free-8ba2d4","repeat":1,"status":"passed","error":null,"inputs":{},"output":"Hello","trace":[{"kind":"message","role":"user","content":"Hi"},{"kind":"message","role":"assistant","content":"Hello"}],"scores":[{"value":null,"reason":"a person must rate it Good, Acceptable or Poor","passed":null,"check":"rating","label":"rating","choices":{"Good":true,"Acceptable":true,"Poor":false},"review":{"answer":"Good","author":"tester","time":"2027-01-08T11:32:04.630769Z","note":""}}],"latency":null,"reused":true}' AS BLOB));
INSERT INTO "results" VALUES(10,1,'pro-8ba2d4','passed','e082678b42394d21077dbfdd/69841f45df468704e7c0f862','149abff3195a844e3ae4dddc',CAST('{"case":"pro-8ba2d4","repeat":1,"status":"passed","error":null,"inputs":{},"output":"Hello","trace":[{"kind":"message","role":"user","content":"Hi"},{"kind":"message","role":"assistant","content":"Hello"}],"scores":[{"value":null,"reason":"a person must rate it Good, Acceptable or Poor","passed":null,"check":"rating","label":"rating","choices":{"Good":true,"Acceptable":true,"Poor":false},"review":{"answer":"Good","author":"tester","time":"2027-01-08T11:32:04.630769Z","note":""}}],"latency":null,"reused":true}' AS BLOB));
CREATE TABLE reviews (
	"key" INTEGER NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "reviews" VALUES(1,CAST('{"trace":"97a205c2d118f6140db9e3e0","asked":"a83439f6f2f362c0","review":{"answer":"fail","author":"tester","time":"2027-01-08T11:31:55.288712Z","note":""},"run":"63c8a77d3c","case":"a","question":"It is right.","model":"openai:fake","judged":true,"passed":false}' AS BLOB));
INSERT INTO "reviews" VALUES(2,CAST('{"trace":"32f238deefe7b7e66d5f323d","asked":"78fea09acc4e381e","review":{"answer":"fail","author":"tester","time":"2027-01-08T11:31:57.010798Z","note":""},"run":"a8158455a0","case":"a","question":"It is right.","model":"openai:fake","judged":true,"passed":false}' AS BLOB));
INSERT INTO "reviews" VALUES(3,CAST('{"trace":"2feec62cbe67e944bcde0746","asked":"6d434bb82583bb4e","review":{"answer":"fail","author":"tester","time":"2027-01-08T11:31:58.949731Z","note":""},"run":"3d401b7e78","case":"a","question":"It is right.","model":"openai:fake","judged":true,"passed":false}' AS BLOB));
INSERT INTO "reviews" VALUES(4,CAST('{"trace":"4ccbf9daefbe7ce07d462b39","asked":"be28f658bebcc017","review":{"answer":"pass","author":"tester","time":"2027-01-08T11:31:59.731888Z","note":""},"run":"f5521549fe","case":"a1-dc2d5ec3","question":"Should python pass?","model":null,"judged":false,"passed":true}' AS BLOB));
INSERT INTO "reviews" VALUES(5,CAST('{"trace":"3ef805e54c276d4f6a07665c","asked":"03471d8b87112ea5","review":{"answer":"Good","author":"tester","time":"2027-01-08T11:32:00.582229Z","note":""},"run":"8cd9420e84","case":"a1-dc2d5ec3","question":"How good is the answer?","model":null,"judged":null,"passed":true}' AS BLOB));
INSERT INTO "reviews" VALUES(6,CAST('{"trace":"6fc84c035dfb0a7c4a6436f5","asked":"53759c3e6a835493","review":{"answer":"None","author":"tester","time":"2027-01-08T11:32:01.652954Z","note":""},"run":"1b6cfe314a","case":"x-0570da7f","question":"How deep?","model":"openai:fake","judged":false,"passed":false}' AS BLOB));
INSERT INTO "reviews" VALUES(7,CAST('{"trace":"6132c381e71c200fe1b8eab6","asked":"03471d8b87112ea5","review":{"answer":"Good","author":"tester","time":"2027-01-08T11:32:02.585052Z","note":""},"run":"4118ca2a30","case":"service-key-b15fda15","question":"How good is the answer?","model":null,"judged":null,"passed":true}' AS BLOB));
INSERT INTO "reviews" VALUES(8,CAST('{"trace":"446fbe4ab07c189ea55d9469","asked":"03471d8b87112ea5","review":{"answer":"Good","author":"tester","time":"2027-01-08T11:32:03.460438Z","note":""},"run":"b3f9f7d599","case":"unremarkable-be4f530c","question":"How good is the answer?","model":null,"judged":null,"passed":true}' AS BLOB));
INSERT INTO "reviews" VALUES(9,CAST('{"trace":"a6746337988b9d89ee6a1fe3","asked":"03471d8b87112ea5","review":{"answer":"Good","author":"tester","time":"2027-01-08T11:32:04.630769Z","note":""},"run":"8f3c91a171","case":"free-8ba2d4","question":"How good is the answer?","model":null,"judged":null,"passed":true}' AS BLOB));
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
INSERT INTO "runs" VALUES(2,'f700710e30','pruned','main','complete',1.79940791566320204735e+09,0,'host',5395,1799407915.68827,CAST('{"id":"f700710e30","eval":"pruned","name":"","file":"evals/pruned.yaml","release":"main","state":"complete","stale":false,"changed":[],"summary":{"total":1,"passed":0,"failed":1,"errored":0,"pending":0,"skipped":0,"pass_rate":0.0,"interval":[0.0,0.7934506856227626],"pass_k":{"1":0.0},"flaky":[],"reviewed":1,"checks":[{"check":"criterion","total":1,"scored":1,"passed":0,"mean":0.0,"classes":[],"confusions":[]},{"check":"No handoff","total":1,"scored":1,"passed":1,"mean":1.0,"classes":[],"confusions":[]}],"latency":{"mean":0.004879,"median":0.004879,"p95":0.004879},"usage":{"target":{"calls":0,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{},"timed":1,"seconds":0.004879,"slowest":0.004879}},"conversations":{"outcomes":{"answered":1},"endings":{"script_ended":1},"turns":1,"retries":0}},"min_pass_rate":1,"baseline":null,"note":null,"started":"2027-01-08T11:31:55.663202Z","finished":"2027-01-08T11:31:55.718192Z","author":"tester","commit":null,"target":"flow:reply","target_version":null,"node":null,"procedure":null,"scorecard":null,"models":{"judge":"openai:fake"},"options":{"model":"openai:fake"},"sample":0,"estimate":{"eval":"pruned","plays":1,"roles":{"target":{"calls":null,"cost":null,"earlier_run":null,"unknown":"it has reported no model calls so far"},"judge":{"calls":1,"cost":null,"earlier_run":null,"unknown":"openai:fake has no known price"}},"cost":null,"known_cost":0.0,"list_price":false},"rescored_from":null,"sight":{"kinds":["attribute","handoff"],"names":{}},"digests":{"target":"3826c4efdf109f81da9f71c1","setup":"fee2756b150b60688b7548ec","checks":"c260115c3af1f7b6da82d585"},"files":{"evals/pruned.yaml":"fc587d7aa1a6f640","flow.py":"cbc537b33c28bd72"},"basis":{"since":1799407915668346559,"meanings":{"evals/pruned.yaml":"86f9dcaa8e3bc3eb"},"agent":"4a0e0f4403d86c66","models":"71857576257465c7","nearby":{"amount":"05797836196b63de"},"surveyed":"all"}}' AS BLOB),CAST('{"target":"flow:reply","checks":[{"criterion":"It is right."}],"cases":[{"id":"a","customer":{"script":["Pruned?"]},"data":{"plan":"premium"}}]}' AS BLOB),CAST('["a"]' AS BLOB));
INSERT INTO "runs" VALUES(3,'a8158455a0','resumed','main','complete',1.79940791671865510945e+09,0,'host',5562,1.79940791778722238543e+09,CAST('{"id":"a8158455a0","eval":"resumed","name":"","file":"evals/resumed.yaml","release":"main","state":"complete","stale":false,"changed":[],"summary":{"total":1,"passed":1,"failed":0,"errored":0,"pending":0,"skipped":0,"pass_rate":1.0,"interval":[0.20654931437723745,1.0],"pass_k":{"1":1.0},"flaky":[],"reviewed":0,"checks":[{"check":"criterion","total":1,"scored":1,"passed":1,"mean":1.0,"classes":[],"confusions":[]},{"check":"No handoff","total":1,"scored":1,"passed":1,"mean":1.0,"classes":[],"confusions":[]}],"latency":{"mean":0.003693,"median":0.003693,"p95":0.003693},"usage":{"target":{"calls":0,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{},"timed":2,"seconds":0.0043820000000000005,"slowest":0.003693},"judge":{"calls":2,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{"fake-1":2},"timed":2,"seconds":0.0075509999999999996,"slowest":0.005704}},"conversations":{"outcomes":{"answered":1},"endings":{"script_ended":1},"turns":1,"retries":0}},"min_pass_rate":1,"baseline":null,"note":null,"started":"2027-01-08T11:31:56.718655Z","finished":"2027-01-08T11:31:57.841417Z","author":"tester","commit":null,"target":"flow:reply","target_version":null,"node":null,"procedure":null,"scorecard":null,"models":{"judge":"openai:fake"},"options":{"model":"openai:fake"},"sample":0,"estimate":{"eval":"resumed","plays":1,"roles":{"target":{"calls":null,"cost":null,"earlier_run":null,"unknown":"it has reported no model calls so far"},"judge":{"calls":1,"cost":null,"earlier_run":null,"unknown":"openai:fake has no known price"}},"cost":null,"known_cost":0.0,"list_price":false},"rescored_from":null,"sight":{"kinds":["attribute","handoff"],"names":{}},"digests":{"target":"3826c4efdf109f81da9f71c1","setup":"fee2756b150b60688b7548ec","checks":"c260115c3af1f7b6da82d585"},"files":{"evals/resumed.yaml":"7165a76fc7c77132","flow.py":"cbc537b33c28bd72"},"basis":{"since":1799407917770923252,"meanings":{"evals/resumed.yaml":"198776ffd1a6c6b9"},"agent":"4a0e0f4403d86c66","models":"71857576257465c7","nearby":{"amount":"05797836196b63de"},"surveyed":"all"}}' AS BLOB),CAST('{"target":"flow:reply","checks":[{"criterion":"It is right."}],"cases":[{"id":"a","customer":{"script":["Resumed?"]},"data":{"plan":"free"}}]}' AS BLOB),CAST('["a"]' AS BLOB));
INSERT INTO "runs" VALUES(4,'3d401b7e78','situation','main','complete',1.79940791866780710225e+09,0,'host',5643,1.79940791869279384613e+09,CAST('{"id":"3d401b7e78","eval":"situation","name":"","file":"evals/situation.yaml","release":"main","state":"complete","stale":false,"changed":[],"summary":{"total":1,"passed":0,"failed":1,"errored":0,"pending":0,"skipped":0,"pass_rate":0.0,"interval":[0.0,0.7934506856227626],"pass_k":{"1":0.0},"flaky":[],"reviewed":1,"checks":[{"check":"criterion","total":1,"scored":1,"passed":0,"mean":0.0,"classes":[],"confusions":[]},{"check":"No handoff","total":1,"scored":1,"passed":1,"mean":1.0,"classes":[],"confusions":[]}],"latency":{"mean":0.002998,"median":0.002998,"p95":0.002998},"usage":{"target":{"calls":0,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{},"timed":1,"seconds":0.002998,"slowest":0.002998},"judge":{"calls":1,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{"fake-1":1},"timed":1,"seconds":0.003931,"slowest":0.003931}},"conversations":{"outcomes":{"answered":1},"endings":{"script_ended":1},"turns":1,"retries":0}},"min_pass_rate":1.0,"baseline":null,"note":null,"started":"2027-01-08T11:31:58.667807Z","finished":"2027-01-08T11:31:58.736461Z","author":"tester","commit":null,"target":"flow:reply","target_version":null,"node":null,"procedure":null,"scorecard":null,"models":{"judge":"openai:fake"},"options":{"model":"openai:fake"},"sample":0,"estimate":{"eval":"situation","plays":1,"roles":{"target":{"calls":null,"cost":null,"earlier_run":null,"unknown":"it has reported no model calls so far"},"judge":{"calls":1,"cost":null,"earlier_run":null,"unknown":"openai:fake has no known price"}},"cost":null,"known_cost":0.0,"list_price":false},"rescored_from":null,"sight":{"kinds":["attribute","handoff"],"names":{}},"digests":{"target":"3826c4efdf109f81da9f71c1","setup":"fee2756b150b60688b7548ec","checks":"c260115c3af1f7b6da82d585"},"files":{"evals/situation.yaml":"b0bd0299f96308f7","flow.py":"cbc537b33c28bd72"},"basis":{"since":1799407918672383544,"meanings":{"evals/situation.yaml":"6c36032700f45770"},"agent":"4a0e0f4403d86c66","models":"71857576257465c7","nearby":{"amount":"05797836196b63de"},"surveyed":"all"}}' AS BLOB),CAST('{"target":"flow:reply","checks":[{"criterion":"It is right."}],"cases":[{"id":"a","customer":{"script":["Refund?"]},"data":{"plan":"premium"}}]}' AS BLOB),CAST('["a"]' AS BLOB));
INSERT INTO "runs" VALUES(5,'f5521549fe','state','main','complete',1.79940791945390391346e+09,0,'host',5819,1.79940791948302984239e+09,CAST('{"id":"f5521549fe","eval":"state","name":"","file":"evals/state.yaml","release":"main","state":"complete","stale":false,"changed":[],"summary":{"total":1,"passed":1,"failed":0,"errored":0,"pending":0,"skipped":0,"pass_rate":1.0,"interval":[0.20654931437723745,1.0],"pass_k":{"1":1.0},"flaky":[],"reviewed":1,"checks":[{"check":"python","total":1,"scored":1,"passed":1,"mean":1.0,"classes":[],"confusions":[]}],"latency":{"mean":0.00037,"median":0.00037,"p95":0.00037},"usage":{"target":{"calls":0,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{},"timed":1,"seconds":0.00037,"slowest":0.00037}}},"min_pass_rate":1.0,"baseline":null,"note":null,"started":"2027-01-08T11:31:59.453904Z","finished":"2027-01-08T11:31:59.509910Z","author":"tester","commit":null,"target":"flow:refund","target_version":null,"node":null,"procedure":null,"scorecard":null,"models":{},"options":{"model":"openai:fake"},"sample":0,"rescored_from":null,"sight":{"kinds":["attribute","handoff"],"names":{}},"digests":{"target":"7d668fc282c02cf06fa4a488","setup":"940041f02e9c623371a68668","checks":"de5fc3ae40c967fc094bf67e"},"files":{"evals/state.yaml":"624af0388be46f58","flow.py":"cbc537b33c28bd72","amount":"2ac33f7d70c1428c"},"basis":{"since":1799407919465724257,"meanings":{"evals/state.yaml":"6d74eb5439aafec5"},"agent":"4a0e0f4403d86c66","models":"71857576257465c7","surveyed":"all"}}' AS BLOB),CAST('{"fixture":"flow:create_shop","cases":[{"inputs":"A1"}],"target":"flow:refund","checks":[{"python":"flow:is_exact"}]}' AS BLOB),CAST('["a1-dc2d5ec3"]' AS BLOB));
INSERT INTO "runs" VALUES(6,'8cd9420e84','repeats','main','complete',1.79940792023956608767e+09,0,'host',5946,1.79940792028211736684e+09,CAST('{"id":"8cd9420e84","eval":"repeats","name":"","file":"evals/repeats.yaml","release":"main","state":"complete","stale":false,"changed":[],"summary":{"total":2,"passed":2,"failed":0,"errored":0,"pending":0,"skipped":0,"pass_rate":1.0,"interval":[0.20654931437723745,1.0],"pass_k":{"1":1.0,"2":1.0},"flaky":[],"reviewed":2,"checks":[{"check":"rating","total":2,"scored":2,"passed":2,"mean":1.0,"classes":[],"confusions":[]}],"latency":{"mean":0.00154,"median":0.000123,"p95":0.002957},"usage":{"target":{"calls":0,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{},"timed":2,"seconds":0.00308,"slowest":0.002957}}},"min_pass_rate":1.0,"baseline":null,"note":null,"started":"2027-01-08T11:32:00.239566Z","finished":"2027-01-08T11:32:00.312369Z","author":"tester","commit":null,"target":"flow:count","target_version":null,"node":null,"procedure":null,"scorecard":null,"models":{},"options":{"repeat":2,"model":"openai:fake"},"sample":0,"rescored_from":null,"sight":{"kinds":["attribute","handoff"],"names":{}},"digests":{"target":"9b606f051b3371d88b0e5cb0","setup":"940041f02e9c623371a68668","checks":"a0710fa629b540543751ff36"},"files":{"evals/repeats.yaml":"8a1a26912a283b24","flow.py":"cbc537b33c28bd72"},"basis":{"since":1799407920256365399,"meanings":{"evals/repeats.yaml":"d9d86bc65e07e69b"},"agent":"4a0e0f4403d86c66","models":"71857576257465c7","nearby":{"amount":"05797836196b63de"},"surveyed":"all"}}' AS BLOB),CAST('{"fixture":"flow:create_shop","cases":[{"inputs":"A1"}],"target":"flow:count","checks":["rating"],"concurrency":1}' AS BLOB),CAST('["a1-dc2d5ec3"]' AS BLOB));
INSERT INTO "runs" VALUES(7,'1b6cfe314a','card','main','complete',1.79940792133984899525e+09,0,'host',6076,1.79940792136863088605e+09,CAST('{"id":"1b6cfe314a","eval":"card","name":"","file":"evals/card.yaml","release":"main","state":"complete","stale":false,"changed":[],"summary":{"total":1,"passed":0,"failed":1,"errored":0,"pending":0,"skipped":0,"pass_rate":0.0,"interval":[0.0,0.7934506856227626],"pass_k":{"1":0.0},"flaky":[],"reviewed":0,"checks":[{"check":"scorecard: depth","total":1,"scored":1,"passed":0,"mean":0.0,"classes":[],"confusions":[]}],"latency":{"mean":2e-6,"median":2e-6,"p95":2e-6},"usage":{"target":{"calls":0,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{},"timed":1,"seconds":2e-6,"slowest":2e-6},"judge":{"calls":1,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{"fake-1":1},"timed":1,"seconds":0.005433,"slowest":0.005433}},"scorecard":{"check":"scorecard: depth","total":1,"scored":1,"passed":0,"mean":0.0,"classes":[],"confusions":[]}},"min_pass_rate":1.0,"baseline":null,"note":null,"started":"2027-01-08T11:32:01.339849Z","finished":"2027-01-08T11:32:01.398639Z","author":"tester","commit":null,"target":null,"target_version":null,"node":null,"procedure":null,"scorecard":{"criteria":[{"name":"depth","question":"How deep?","ratings":{"Some":0.5,"All":1.0,"None":0.0}}]},"models":{"judge":"openai:fake"},"options":{"model":"openai:fake"},"sample":0,"estimate":{"eval":"card","plays":1,"roles":{"judge":{"calls":1,"cost":null,"earlier_run":null,"unknown":"openai:fake has no known price"}},"cost":null,"known_cost":0.0,"list_price":false},"rescored_from":null,"sight":{},"digests":{"target":"d9f16f6ef9a5bc1a9c0a2c98","setup":"fee2756b150b60688b7548ec","checks":"abcf1e4960a5ac1a05ffb7af"},"files":{"evals/card.yaml":"3367f6a712b1b845","scorecards/depth.yaml":"79616652969cf64b"},"basis":{"since":1799407921347264609,"meanings":{"evals/card.yaml":"1a1aa1f009c54246","scorecards/depth.yaml":"3e7ada2478af6dd0"},"agent":"8186ed2894747243","models":"71857576257465c7"}}' AS BLOB),CAST('{"scorecard":{"name":"depth","gate":true},"cases":[{"output":"x"}]}' AS BLOB),CAST('["x-0570da7f"]' AS BLOB));
INSERT INTO "runs" VALUES(8,'4118ca2a30','variable','main','complete',1799407922.27344,0,'host',6235,1.79940792230722284312e+09,CAST('{"id":"4118ca2a30","eval":"variable","name":"","file":"evals/variable.yaml","release":"main","state":"complete","stale":false,"changed":[],"summary":{"total":1,"passed":1,"failed":0,"errored":0,"pending":0,"skipped":0,"pass_rate":1.0,"interval":[0.20654931437723745,1.0],"pass_k":{"1":1.0},"flaky":[],"reviewed":1,"checks":[{"check":"rating","total":1,"scored":1,"passed":1,"mean":1.0,"classes":[],"confusions":[]}],"latency":{"mean":0.001413,"median":0.001413,"p95":0.001413},"usage":{"target":{"calls":0,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{},"timed":1,"seconds":0.001413,"slowest":0.001413}}},"min_pass_rate":1.0,"baseline":null,"note":null,"started":"2027-01-08T11:32:02.273440Z","finished":"2027-01-08T11:32:02.335805Z","author":"tester","commit":null,"target":"flow:leak","target_version":null,"node":null,"procedure":null,"scorecard":null,"models":{},"options":{"model":"openai:fake"},"sample":0,"rescored_from":null,"sight":{"kinds":["attribute","handoff"],"names":{}},"digests":{"target":"3935032157ba31e95909db20","setup":"fee2756b150b60688b7548ec","checks":"a0710fa629b540543751ff36"},"files":{"evals/variable.yaml":"dd140141f2ff174f","flow.py":"cbc537b33c28bd72"},"basis":{"since":1799407922283027567,"meanings":{"evals/variable.yaml":"6c3fbe4ea329b52c"},"agent":"4a0e0f4403d86c66","models":"71857576257465c7","nearby":{"amount":"05797836196b63de"},"surveyed":"all"}}' AS BLOB),CAST('{"target":"flow:leak","checks":["rating"],"cases":[{"inputs":"SERVICE_KEY"}]}' AS BLOB),CAST('["service-key-b15fda15"]' AS BLOB));
INSERT INTO "runs" VALUES(9,'b3f9f7d599','formatted','main','complete',1.79940792317657303808e+09,0,'host',6371,1.79940792321494078638e+09,CAST('{"id":"b3f9f7d599","eval":"formatted","name":"","file":"evals/formatted.yaml","release":"main","state":"complete","stale":false,"changed":[],"summary":{"total":1,"passed":1,"failed":0,"errored":0,"pending":0,"skipped":0,"pass_rate":1.0,"interval":[0.20654931437723745,1.0],"pass_k":{"1":1.0},"flaky":[],"reviewed":1,"checks":[{"check":"rating","total":1,"scored":1,"passed":1,"mean":1.0,"classes":[],"confusions":[]}],"latency":{"mean":0.003862,"median":0.003862,"p95":0.003862},"usage":{"target":{"calls":0,"input_tokens":null,"output_tokens":null,"cost":null,"known":{"input_tokens":0,"output_tokens":0,"cost":0.0,"priced_calls":0},"list_price":false,"models":{},"timed":1,"seconds":0.003862,"slowest":0.003862}}},"min_pass_rate":1.0,"baseline":null,"note":null,"started":"2027-01-08T11:32:03.176573Z","finished":"2027-01-08T11:32:03.236757Z","author":"tester","commit":null,"target":"flow:leak","target_version":null,"node":null,"procedure":null,"scorecard":null,"models":{},"options":{"model":"openai:fake"},"sample":0,"rescored_from":null,"sight":{"kinds":["attribute","handoff"],"names":{}},"digests":{"target":"3935032157ba31e95909db20","setup":"fee2756b150b60688b7548ec","checks":"a0710fa629b540543751ff36"},"files":{"evals/formatted.yaml":"a58db94cf0e4bdac","flow.py":"cbc537b33c28bd72"},"basis":{"since":1799407923191980101,"meanings":{"evals/formatted.yaml":"e705d05e83b81179"},"agent":"4a0e0f4403d86c66","models":"71857576257465c7","nearby":{"amount":"05797836196b63de"},"surveyed":"all"}}' AS BLOB),CAST('{"target":"flow:leak","checks":["rating"],"cases":[{"inputs":"UNREMARKABLE"}]}' AS BLOB),CAST('["unremarkable-be4f530c"]' AS BLOB));
INSERT INTO "runs" VALUES(10,'8f3c91a171','variable (traces)','main','complete',1.79940792427710199354e+09,0,'host',6465,1.79940792428607273102e+09,CAST('{"id":"8f3c91a171","eval":"variable (traces)","name":"","file":null,"release":"main","state":"complete","stale":false,"changed":[],"summary":{"total":2,"passed":2,"failed":0,"errored":0,"pending":0,"skipped":0,"pass_rate":1.0,"interval":[0.34238022750665303,1.0],"pass_k":{"1":1.0},"flaky":[],"reviewed":2,"checks":[{"check":"rating","total":2,"scored":2,"passed":2,"mean":1.0,"classes":[],"confusions":[]}],"latency":null,"usage":{}},"min_pass_rate":1.0,"baseline":null,"note":null,"started":"2027-01-08T11:32:04.277102Z","finished":"2027-01-08T11:32:04.307866Z","author":"tester","commit":null,"target":null,"target_version":null,"node":null,"procedure":null,"scorecard":null,"models":{},"options":{"model":"openai:fake"},"sample":0,"rescored_from":null,"sight":{},"digests":{"target":"d9f16f6ef9a5bc1a9c0a2c98","setup":"fee2756b150b60688b7548ec","checks":"a0710fa629b540543751ff36"},"files":{},"basis":{"since":1799407924283591384,"agent":"8186ed2894747243","models":"71857576257465c7"}}' AS BLOB),CAST('{"checks":["rating"],"cases":[{"id":"free-8ba2d4","transcript":[]},{"id":"pro-8ba2d4","transcript":[]}],"defaults":{}}' AS BLOB),CAST('["free-8ba2d4","pro-8ba2d4"]' AS BLOB));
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
INSERT INTO "traces" VALUES(1,'pro-8ba2d4','conversation','0a467b4fa8d73a3044fc0aeb',CAST('{"id":"pro-8ba2d4","source":"conversation","name":"pro","started":null,"output":"Hello","trace":[{"kind":"message","role":"user","content":"Hi"},{"kind":"message","role":"assistant","content":"Hello"}],"error":null,"latency":null,"data":{"plan":"pro"},"tags":[],"sight":{},"target":null,"node":null}' AS BLOB));
INSERT INTO "traces" VALUES(2,'free-8ba2d4','conversation','cbdec5d6031d5616d7025c87',CAST('{"id":"free-8ba2d4","source":"conversation","name":"free","started":null,"output":"Hello","trace":[{"kind":"message","role":"user","content":"Hi"},{"kind":"message","role":"assistant","content":"Hello"}],"error":null,"latency":null,"data":{"plan":"free"},"tags":[],"sight":{},"target":null,"node":null}' AS BLOB));
CREATE TABLE users (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	password TEXT, 
	PRIMARY KEY (name)
);
CREATE TABLE verdicts (
	"key" TEXT NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "verdicts" VALUES('2dc20a6df26cbf796a66ae6d9e285667439d3f91',CAST('[{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false}]' AS BLOB));
INSERT INTO "verdicts" VALUES('2a1ac25d13b2364cb000c13d1b3f7477bf290748',CAST('[{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false}]' AS BLOB));
INSERT INTO "verdicts" VALUES('44c44478cfb883b9a7338e16ec3b5ad53a9ea12e',CAST('[{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false}]' AS BLOB));
INSERT INTO "verdicts" VALUES('048a372f0ec6c83bcf2b9a37dfc1e5b1c05a54a0',CAST('[{"answer":"yes","reason":"the judge answered yes","grade":null,"evidence":"","cached":false}]' AS BLOB));
INSERT INTO "verdicts" VALUES('8bb051f2988915285256baae14ceebc826a973e5',CAST('[{"answer":"Some","reason":"the judge answered Some","grade":null,"evidence":"","cached":false}]' AS BLOB));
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
CREATE INDEX ix_runs_started ON runs (started);
CREATE INDEX ix_runs_eval ON runs (eval);
CREATE INDEX ix_firings_time ON firings (time);
CREATE INDEX ix_outbox_due ON outbox (due);
COMMIT;