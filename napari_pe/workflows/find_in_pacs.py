"""From a search to a PACS' studies."""

from napari_pe.io.pacs.client import Matches, connect
from napari_pe.io.pacs.records import Query
from napari_pe.io.pacs.servers import Server, find_server


def find_in_pacs(
    server: Server | str,
    *,
    date: str = "",
    name: str = "",
    patient_id: str = "",
    accession: str = "",
) -> Matches:
    """Return the CT `studies` that match all that is given, and whether the server has `more`.

    `server` is a name from the settings, `http(s)://...` or `dicom://AE@HOST:PORT`. `date` is
    YYYY-MM-DD, `today`, `yesterday` or a range FROM..TO, and `name` the start of the family name.
    """
    with connect(find_server(server)) as pacs:
        return pacs.find_studies(Query(date, name, patient_id, accession))
