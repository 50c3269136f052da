import grimp


def test_no_files_import_each_other_in_a_circle():
    """Not even inside a function, or for a type alone."""
    graph = grimp.build_graph("sim", cache_dir=None)
    circles = [
        chain
        for module in graph.modules
        for imported in graph.find_modules_directly_imported_by(module)
        if (chain := graph.find_shortest_chain(imported, module))
    ]
    assert circles == []
