"""How each result reads. A result defined in `…/NAME.py` has its view in `NAME.py` here.

Each module has `document(result)`, which gives blocks for the terminal and for HTML, and `data(result)`, which
gives what `--json` prints.
"""
