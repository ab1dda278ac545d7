import pytest
from tokenizers import Tokenizer

from phrasebox.language.word_states import WordEncoder
from phrasebox.runtime.hub import MINILM
from phrasebox.runtime.session import Compute


@pytest.mark.weights
def test_a_word_that_is_only_looked_up_gets_the_pieces_that_the_tokenizer_gives():
    encoder, tokenizer = WordEncoder(Compute()), Tokenizer.from_file(str(MINILM.file("tokenizer.json")))
    tokenizer.no_padding()
    words = [*tokenizer.get_vocab(), "Giraffe", "café", "'s"]
    expected = [one.ids or [100] for one in tokenizer.encode_batch(words, add_special_tokens=False)]
    assert list(map(encoder._pieces, words)) == expected
