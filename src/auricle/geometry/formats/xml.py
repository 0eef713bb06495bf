"""XML microphone geometries in meters: Acoular's `pos` elements, or HARK's `position` elements."""

from pathlib import Path
from xml.etree import ElementTree

from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.io.text import read_text


def read_array(path: Path) -> Array:
    """Read the Acoular or HARK file at `path`."""
    try:
        root = ElementTree.fromstring(read_text(path).strip())
    except ElementTree.ParseError as error:
        raise InputError(f"this is not valid XML ({error})") from None
    positions = []
    elements = root.findall(".//{*}pos") or _find_hark_positions(root)
    for number, element in enumerate(elements, 1):
        values = {name.lower(): value for name, value in element.attrib.items()}
        try:
            positions.append([float(values[axis].replace(",", ".")) for axis in "xyz"])
        except KeyError, ValueError:
            raise InputError(f"microphone {number} needs numbers for x, y and z") from None
    if not positions:
        raise InputError(
            'it needs a <pos x="..." y="..." z="..."/> (Acoular) or a <position> (HARK) for each microphone'
        )
    return Array.from_positions(positions)


def _find_hark_positions(root: ElementTree.Element) -> list[ElementTree.Element]:
    """Return the microphones of a HARK file in the order of their ids, which are the channels from 0."""
    if (group := root.find(".//{*}positions")) is None:
        return []
    kind = group.get("type", "microphone"), group.get("coordinate", "cartesian")
    if tuple(map(str.lower, kind)) != ("microphone", "cartesian"):
        raise InputError(
            f"this HARK file has {kind[0]} positions in {kind[1]} coordinates; give its Cartesian "
            "microphones.xml"
        )
    elements = group.findall("{*}position")
    by_id = {element.get("id", str(index)).strip(): element for index, element in enumerate(elements)}
    if by_id.keys() != set(map(str, range(len(elements)))):
        raise InputError(f"the ids in this HARK file must be 0 to {len(elements) - 1}, one for each channel")
    return [by_id[str(index)] for index in range(len(elements))]
