"""Results as LaTeX tables."""

from collections.abc import Sequence

_ESCAPES = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {symbol: f"{{{symbol}}}" for symbol in "[]*"}  # after \\ these would be its arguments
    | {symbol: f"${symbol}$" for symbol in "<>|"}
    | dict.fromkeys(map(chr, range(32)), " ")
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
)


def table(preamble: Sequence[str], blocks: Sequence[Sequence[Sequence[str]]]) -> str:
    """One table of blocks, each a header and its rows. Every cell is taken as plain text."""
    caption = " ".join(f"{line.removesuffix('.')}." for line in preamble)
    lines: list[str] = []
    for header, *rows in blocks:
        lines += [r"\midrule" if lines else r"\toprule", _row(header), r"\midrule", *map(_row, rows)]
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,adjustbox}",
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{caption.translate(_ESCAPES)}}}",
            r"\adjustbox{max width=\linewidth}{%",
            rf"\begin{{tabular}}{{{'l' * len(blocks[0][0])}}}",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            "\\end{table*}\n",
        ]
    )


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cell.strip().translate(_ESCAPES) for cell in cells) + r" \\"
