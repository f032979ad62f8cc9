"""CSV cells that stay text."""

# A spreadsheet runs a cell that starts with one of these as a formula. The apostrophe is here so that
# `from_cell` gives back exactly what `to_cell` got, and # because the simulator takes it for a comment.
_RISKY = tuple("=+-@\t\r\n'#")


def to_cell(text: str) -> str:
    return f"'{text}" if text.lstrip(" ").startswith(_RISKY) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip(" ").startswith(_RISKY) else cell
