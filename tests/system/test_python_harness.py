import json
import signal

import dagster as dg
import pytest

from everdict_dagster.store import owners
from tests.support.processes import wait_until
from tests.support.samples import MATCH, numbered_cases


@pytest.mark.slow
def test_what_an_agent_prints_stays_out_of_the_json(folder):
    source = "import os\nprint('loading')\ndef answer(case):\n    os.system('echo child')\n    return case.task"
    finished = folder.agent(source, numbered_cases(1)).suite(MATCH).cli_process("eval", "s", "--json")
    assert json.loads(finished.out)["verdict"]["passed"] == 1
    assert {"loading", "child"} <= set(finished.err.splitlines())


@pytest.mark.slow
def test_what_a_thread_prints_after_the_command_stays_out_of_the_json(folder):
    source = """
        import os, threading
        def linger():
            threading.main_thread().join()
            print("late")
            os.system("echo late child")
        def answer(case):
            threading.Thread(target=linger, daemon=False).start()
            return case.task
    """
    finished = folder.agent(source, numbered_cases(1)).suite(MATCH).cli_process("eval", "s", "--json")
    assert json.loads(finished.out)["verdict"]["passed"] == 1
    assert {"late", "late child"} <= set(finished.err.splitlines())


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_or_child_of_it_outlives_the_command(folder, ending):
    source = """
        import ctypes, os, subprocess
        def answer(case):
            with open("pids", "w") as pids:
                pids.write(f"{os.getpid()} {subprocess.Popen(['sleep', '100']).pid}")
            ctypes.PyDLL(None).sleep(100)  # holds the interpreter, so no thread of the worker's can act
    """
    pids = folder.write("pids", "")
    with folder.agent(source, numbered_cases(1)).suite(MATCH).start("eval", "s") as process:
        machine = owners.this_process().rpartition(":")[0]
        started = [f"{machine}:{pid}" for pid in wait_until(pids.read_text).split()]
        assert not any(map(owners.is_gone, started))
        process.send_signal(ending)
        assert wait_until(lambda: all(map(owners.is_gone, started)), 20)
        process.communicate()
    assert process.returncode == (3 if ending == signal.SIGINT else -ending)
    assert folder.rows("FROM runs") == []


JOB = """
    import dagster as dg
    from everdict_dagster import build_definitions, load_project
    def job(path):
        return build_definitions(load_project(path), executor=dg.multiprocess_executor).resolve_job_def("s_evaluate")
"""


@pytest.mark.slow
def test_a_step_of_the_multiprocess_executor_outlives_an_agent_that_exits(folder, instance):
    source = "import os\ndef answer(case): return os._exit(0) if case.id == 'c1' else case.task"
    folder.agent(source, numbered_cases(3)).suite(MATCH)
    instance.add_dynamic_partitions("s_evaluations", ["e"])
    path = str(folder.write("evaluating.py", JOB).parent)
    job = dg.build_reconstructable_job("evaluating", "job", (path,), reconstructor_working_directory=path)
    with dg.execute_job(job, instance, tags={"dagster/partition": "e"}) as result:
        assert result.success
        assert any("multiprocess executor" in (event.message or "") for event in result.all_events)
    assert folder.rows("SELECT passed, failed FROM scorecards WHERE latest") == [(2, 1)]
