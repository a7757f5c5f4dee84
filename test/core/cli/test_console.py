from wat3r_core.cli.console import console


def test_names_reach_the_terminal_as_text(capsys):
    with console.status("Loading [/model]"):
        console.print("[red]é\x1b[2J\x9b\r:fish:\udcff\u202e\nnext")
    assert capsys.readouterr().err == "[red]é\\x1b[2J\\x9b\\r:fish:\\udcff\\u202e\nnext\n"
