import sim


def html(data):
    return sim.Result(data).to_html()
