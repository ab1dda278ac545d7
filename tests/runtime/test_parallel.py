"""Sharing the cores between photos."""

import itertools
import threading

import pytest

from phrasebox.runtime.parallel import share_cores, side_by_side


@pytest.mark.parametrize(
    ("cores", "photo_count", "photos_at_once", "threads"),
    [(1, 500, 1, 1), (4, 500, 4, 1), (4, None, 4, 1), (4, 1, 1, 4), (4, 2, 2, 3), (32, 500, 8, 25)],
)
def test_each_core_gets_a_photo_and_those_left_over_help(cores, photo_count, photos_at_once, threads):
    assert share_cores(cores, photo_count) == (photos_at_once, threads)


def test_results_keep_their_order_though_the_first_is_finished_last():
    third_is_done = threading.Event()

    def square(number):
        if number == 0:
            assert third_is_done.wait(30)
        elif number == 2:
            third_is_done.set()
        return number**2

    assert list(side_by_side(range(20), square, 2)) == [number**2 for number in range(20)]


def test_an_error_reaches_the_caller_and_an_endless_input_is_read_no_further():
    numbers = itertools.count()
    with pytest.raises(ZeroDivisionError):
        list(side_by_side(numbers, lambda number: 1 / (number - 3), 2))
    assert next(numbers) < 10
