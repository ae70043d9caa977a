"""import-linter keeps packages in their layers. This looks inside them too."""

import grimp
import networkx


def test_no_two_modules_import_each_other_however_indirectly():
    imports = grimp.build_graph("assignors", "simulator", cache_dir=None)
    # The package names its API for type checkers, and loads each part only on first use.
    modules = imports.modules - {"simulator"}
    graph = networkx.DiGraph(
        (module, other)
        for module in modules
        for other in imports.find_modules_directly_imported_by(module)
    )
    # A lane and a buffer point back at their partition, whose class only type checkers import.
    for part in ("lane", "partition_buffer"):
        graph.remove_edge(f"assignors.delivery.{part}", "assignors.delivery.partition")
    assert len(graph) > 200
    assert [each for each in networkx.strongly_connected_components(graph) if len(each) > 1] == []
