"""The table beside an export, when that is opened again."""

import pytest

from phrasebox.review.origins import ORIGINS_FILE, BoxOrigin, Origins, PhotoOrigins, origin_lines
from tests.support.fuzzing import refusals

GUESS = BoxOrigin("cup", "model", 0.5, (10, 20, 110, 220))


@pytest.fixture
def table(tmp_path):
    photos = [PhotoOrigins("crêpe.jpg", False, [GUESS]), PhotoOrigins("b.jpg", True, [])]
    (tmp_path / ORIGINS_FILE).write_bytes("".join(origin_lines(photos)).encode())
    return tmp_path / ORIGINS_FILE


def origin_in(table, image="crêpe.jpg"):
    photo = Origins(table.with_name("data")).of_photo(image, [("cup", GUESS.box_xyxy)])
    return photo and photo.origin_of("cup", (10, 21, 110, 220))


def test_a_guess_stays_a_guess_after_a_spreadsheet_and_a_mac_have_had_the_export(table):
    table.write_bytes(table.read_bytes().replace(b'"', b"").replace(b",", b";"))
    assert origin_in(table, "cre\u0302pe.jpg") == GUESS


def test_a_damaged_table_is_refused_or_read(table):
    assert refusals([table], lambda: origin_in(table), 100)
