import dagster as dg

from everdict_dagster import build_definitions
from tests.support.dagster_runs import shown
from tests.support.public_data import LAST_ANSWER, import_gsm8k
from tests.support.samples import code_judge

GSM8K_CORRECT = {"6b_finetuning": 286, "6b_verification": 515, "175b_finetuning": 458, "175b_verification": 742}


def test_gsm8k_in_docker_through_the_cli(folder, data, image):
    folder.suite(code_judge(LAST_ANSWER, image=image))
    verdicts = {system: import_gsm8k(folder, data, system)["verdict"] for system in GSM8K_CORRECT}
    assert {system: verdict["passed"] for system, verdict in verdicts.items()} == GSM8K_CORRECT
    assert {verdict["passed"] + verdict["failed"] for verdict in verdicts.values()} == {1319}


def test_gsm8k_in_docker_through_dagster(folder, data, image):
    folder.suite()
    for system in GSM8K_CORRECT:
        import_gsm8k(folder, data, system)
    job = build_definitions(folder.suite(code_judge(LAST_ANSWER, image=image)).open()).resolve_job_def("s_evaluate")
    passed = {}
    with dg.instance_for_test() as instance:
        instance.add_dynamic_partitions("s_evaluations", list(GSM8K_CORRECT))
        for system in GSM8K_CORRECT:
            made = shown(job.execute_in_process(instance=instance, partition_key=system))
            passed[system] = made["s/scorecard"]["passed"]
    assert passed == GSM8K_CORRECT
