from configsvc.documents.views import RecordingView
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from tests.support.workspaces import snapshot


def test_a_view_records_what_a_plan_read_even_if_it_was_parsed_before():
    whole = snapshot(
        {
            "schemas/db.yaml": "variables: {host: {default: {expr: net.domain}}}",
            "schemas/net.yaml": "variables: {domain: {}}",
            "schemas/unused.yaml": "variables: {x: {default: 1}}",
            "schemas/jobs/load.yaml": "uses: [db]",
            "environments/Prod/net.yaml": "domain: example.com",
            "environments/Prod/unused.yaml": "x: 2",
        }
    )
    first, second = RecordingView(whole), RecordingView(whole)
    selection = Selection("Prod", "load")

    assert select(first, selection) == select(second, selection) == select(whole, selection)
    assert first.stems_read == second.stems_read
    assert first.stems_read == {
        *(f"schemas/{name}" for name in ("db", "net", "jobs/load")),
        *(f"environments/Prod/{name}" for name in ("db", "net", "jobs/load")),
    }
