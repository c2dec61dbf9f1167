PRAGMA application_id = 1414679634;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE grader_results (
        outcome_id TEXT NOT NULL REFERENCES outcomes ON DELETE CASCADE,
        name TEXT NOT NULL,
        grader_type TEXT,
        status TEXT NOT NULL,
        passed INTEGER NOT NULL,
        score REAL NOT NULL,
        evidence TEXT NOT NULL
    );
INSERT INTO "grader_results" VALUES('first:0','says-fixed',NULL,'success',1,1.0,'it says so');
INSERT INTO "grader_results" VALUES('first:1','says-fixed',NULL,'success',0,0.0,'the output lacks it');
CREATE TABLE outcomes (
        id TEXT PRIMARY KEY,
        run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        line INTEGER NOT NULL,
        eval_name TEXT,
        stimulus TEXT NOT NULL,
        model TEXT NOT NULL,
        variant TEXT NOT NULL,
        experiment_name TEXT,
        status TEXT NOT NULL,
        verdict TEXT NOT NULL,
        passed INTEGER NOT NULL,
        score REAL,
        duration_ms REAL,
        cost_usd REAL,
        item TEXT NOT NULL,
        raw BLOB NOT NULL
    );
INSERT INTO "outcomes" VALUES('first:0','first',0,'demo','add','unknown','main',NULL,'success','passed',1,1.0,0.0,0.25,'{"id":"first:0","runId":"first","stimulusName":"add","model":"unknown","variant":"main","trialIndex":0,"status":"success","verdict":"passed","passed":true,"score":1.0,"durationMs":0,"turnCount":0,"toolCallCount":0,"errorCount":0,"inputTokens":90,"outputTokens":10,"cacheReadTokens":0,"cacheWriteTokens":0,"llmCallCount":1,"graderSummary":[{"name":"says-fixed","status":"success","passed":true,"score":1.0}],"evalName":"demo","allGradersPassed":true,"costUsd":0.25}',CAST('{"type": "trial-result", "runId": "run-1", "itemId": "/specs/demo.yaml::main::_::add::trial-0", "evalName": "demo", "evalFilePath": "/specs/demo.yaml", "variant": "main", "stimulus": "add", "trialIndex": 0, "status": "success", "passed": true, "durationMs": 5000, "trialDir": "demo/main/add/default-model/0", "timings": {"setup": 500, "agent": 4000, "grading": 500}, "commands": [{"phase": "setup", "command": "make", "exitCode": 0, "durationMs": 400}], "gradeResult": {"passed": true, "score": 1.0, "details": [{"name": "says-fixed", "passed": true, "score": 1.0, "evidence": "it says so", "wanted": "fixed", "found": "fixed", "location": {"file": "/specs/demo.yaml", "line": 6}}]}, "trajectory": {"stimulus": {"name": "add", "prompt": "Fix add"}, "events": [{"type": "user_message", "data": {"content": "Fix add"}, "timestamp": "2026-01-02T03:04:10.000Z"}, {"type": "tool_call", "data": {"toolName": "bash", "toolCallId": "c", "arguments": {"command": "ls"}}, "timestamp": "2026-01-02T03:04:11.000Z"}, {"type": "tool_result", "data": {"toolName": "bash", "toolCallId": "c", "result": "calc.py"}, "timestamp": "2026-01-02T03:04:13.000Z"}, {"type": "assistant_message", "data": {"content": "fixed"}, "timestamp": "2026-01-02T03:04:14.000Z"}], "metrics": {"tokenUsage": {"inputTokens": 90, "outputTokens": 10, "totalTokens": 100, "callCount": 1, "costUsd": 0.25}}, "output": "fixed", "metadata": {"executor": "command"}, "diffPath": "demo/main/add/default-model/0/workspace.patch"}}' AS BLOB));
INSERT INTO "outcomes" VALUES('first:1','first',1,'demo','add','unknown','main',NULL,'success','failed',0,0.0,0.0,0.25,'{"id":"first:1","runId":"first","stimulusName":"add","model":"unknown","variant":"main","trialIndex":1,"status":"success","verdict":"failed","passed":false,"score":0.0,"durationMs":0,"turnCount":0,"toolCallCount":0,"errorCount":0,"inputTokens":90,"outputTokens":10,"cacheReadTokens":0,"cacheWriteTokens":0,"llmCallCount":1,"graderSummary":[{"name":"says-fixed","status":"success","passed":false,"score":0.0}],"evalName":"demo","allGradersPassed":false,"costUsd":0.25}',CAST('{"type": "trial-result", "runId": "run-1", "itemId": "/specs/demo.yaml::main::_::add::trial-1", "evalName": "demo", "evalFilePath": "/specs/demo.yaml", "variant": "main", "stimulus": "add", "trialIndex": 1, "status": "success", "passed": false, "durationMs": 5000, "trialDir": "demo/main/add/default-model/1", "timings": {"setup": 500, "agent": 4000, "grading": 500}, "commands": [{"phase": "setup", "command": "make", "exitCode": 0, "durationMs": 400}], "gradeResult": {"passed": false, "score": 0.0, "details": [{"name": "says-fixed", "passed": false, "score": 0.0, "evidence": "the output lacks it", "wanted": "fixed", "found": "gave up", "location": {"file": "/specs/demo.yaml", "line": 6}}]}, "trajectory": {"stimulus": {"name": "add", "prompt": "Fix add"}, "events": [{"type": "user_message", "data": {"content": "Fix add"}, "timestamp": "2026-01-02T03:04:10.000Z"}, {"type": "tool_call", "data": {"toolName": "bash", "toolCallId": "c", "arguments": {"command": "ls"}}, "timestamp": "2026-01-02T03:04:11.000Z"}, {"type": "tool_result", "data": {"toolName": "bash", "toolCallId": "c", "result": "calc.py"}, "timestamp": "2026-01-02T03:04:13.000Z"}, {"type": "assistant_message", "data": {"content": "gave up"}, "timestamp": "2026-01-02T03:04:14.000Z"}], "metrics": {"tokenUsage": {"inputTokens": 90, "outputTokens": 10, "totalTokens": 100, "callCount": 1, "costUsd": 0.25}}, "output": "gave up", "metadata": {"executor": "command"}, "diffPath": "demo/main/add/default-model/1/workspace.patch"}}' AS BLOB));
INSERT INTO "outcomes" VALUES('first:2','first',2,'demo','sub','unknown','main',NULL,'error','errored',0,NULL,5000.0,NULL,'{"id":"first:2","runId":"first","stimulusName":"sub","model":"unknown","variant":"main","trialIndex":0,"status":"error","verdict":"errored","passed":false,"score":null,"durationMs":5000,"turnCount":0,"toolCallCount":0,"errorCount":0,"inputTokens":0,"outputTokens":0,"cacheReadTokens":0,"cacheWriteTokens":0,"llmCallCount":0,"graderSummary":[],"evalName":"demo"}',CAST('{"type": "trial-result", "runId": "run-1", "itemId": "/specs/demo.yaml::main::_::sub::trial-0", "evalName": "demo", "evalFilePath": "/specs/demo.yaml", "variant": "main", "stimulus": "sub", "trialIndex": 0, "status": "error", "passed": false, "durationMs": 5000, "trialDir": "demo/main/sub/default-model/0", "timings": {"setup": 500, "agent": 4000, "grading": 500}, "commands": [{"phase": "setup", "command": "make", "exitCode": 0, "durationMs": 400}], "gradeResult": null, "trajectory": null, "blame": "agent", "error": "it crashed"}' AS BLOB));
INSERT INTO "outcomes" VALUES('first:3','first',3,'demo','sub','unknown','main',NULL,'skipped','skipped',0,NULL,5000.0,NULL,'{"id":"first:3","runId":"first","stimulusName":"sub","model":"unknown","variant":"main","trialIndex":1,"status":"skipped","verdict":"skipped","passed":false,"score":null,"durationMs":5000,"turnCount":0,"toolCallCount":0,"errorCount":0,"inputTokens":0,"outputTokens":0,"cacheReadTokens":0,"cacheWriteTokens":0,"llmCallCount":0,"graderSummary":[],"evalName":"demo"}',CAST('{"type": "trial-result", "runId": "run-1", "itemId": "/specs/demo.yaml::main::_::sub::trial-1", "evalName": "demo", "evalFilePath": "/specs/demo.yaml", "variant": "main", "stimulus": "sub", "trialIndex": 1, "status": "skipped", "passed": null, "durationMs": 5000, "trialDir": "demo/main/sub/default-model/1", "timings": {"setup": 500, "agent": 4000, "grading": 500}, "commands": [{"phase": "setup", "command": "make", "exitCode": 0, "durationMs": 400}], "gradeResult": null, "trajectory": null}' AS BLOB));
CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        origin TEXT NOT NULL UNIQUE,
        source TEXT NOT NULL,
        folder TEXT NOT NULL,
        fingerprint TEXT,
        bytes INTEGER NOT NULL,
        started_at TEXT NOT NULL,
        status TEXT NOT NULL,
        summary_line BLOB
    );
INSERT INTO "runs" VALUES('first','["first", "run-1", "2026-01-02T03:04:05.678Z"]','/runs/first','/runs/first','4154:1798271405151919985 751:1798271405150276757',4154,'2026-01-02T03:04:05.678Z','completed',CAST('{"type": "run-summary", "passed": false, "evals": [{"name": "demo", "evalFilePath": "/specs/demo.yaml", "variant": "main", "passed": false}]}' AS BLOB));
CREATE TABLE tool_calls (
        outcome_id TEXT NOT NULL REFERENCES outcomes ON DELETE CASCADE,
        tool_name TEXT NOT NULL,
        tool_call_id TEXT NOT NULL,
        success INTEGER NOT NULL,
        args_bytes INTEGER NOT NULL,
        result_bytes INTEGER NOT NULL,
        error TEXT
    );
INSERT INTO "tool_calls" VALUES('first:0','bash','c',1,16,7,NULL);
INSERT INTO "tool_calls" VALUES('first:1','bash','c',1,16,7,NULL);
CREATE INDEX runs_by_source ON runs (source);
CREATE INDEX outcomes_by_run ON outcomes (run_id, line);
CREATE INDEX graders_by_outcome ON grader_results (outcome_id);
CREATE INDEX calls_by_outcome ON tool_calls (outcome_id)
    ;
COMMIT;
