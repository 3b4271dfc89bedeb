import json

from tests.support.samples import MATCH, numbered_cases


def test_what_an_agent_prints_stays_out_of_the_json(folder):
    source = "import os\nprint('loading')\ndef answer(case):\n    os.system('echo child')\n    return case.task"
    finished = folder.agent(source, numbered_cases(1)).suite(MATCH).cli_process("eval", "s", "--json")
    assert json.loads(finished.out)["verdict"]["passed"] == 1
    assert {"loading", "child"} <= set(finished.err.splitlines())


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
