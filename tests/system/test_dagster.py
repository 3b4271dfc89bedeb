import dagster as dg

from everdict_dagster import StoreResource, docker_judge_op
from tests.support.samples import PASSES, code_judge


def test_the_docker_op_and_the_store_resource_serve_a_users_job(folder, image):
    folder.configure(judges=[code_judge(PASSES, image=image, version="1")], suites=[{"id": "s"}])
    folder.imported([{"id": "a", "output": "x"}])
    project = folder.open()
    judge = docker_judge_op(project, suite="s", judge="q")

    @dg.op
    def both(records: list, store: StoreResource):
        return [(record.case_id, record.score.passed) for record in records], store.connect().sql(
            "SELECT judge_id FROM scores"
        ).fetchall()

    @dg.job(resource_defs={"store": StoreResource(root=project.store_root)})
    def mine():
        both(judge())

    result = mine.execute_in_process({"ops": {judge.name: {"inputs": {"evaluation": "e"}}}})
    assert result.output_for_node("both") == ([("a", True)], [("q",)])
