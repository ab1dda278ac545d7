from functools import partial

import pytest

from tests.support.made_up import Seen


@pytest.fixture(params=Seen.SCORERS)
def seen(request):
    return partial(Seen, request.param)
