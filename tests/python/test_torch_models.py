"""Published models with their real weights, from Hugging Face, with fallback off."""

import pytest

import weft

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def load(kind, name):
    try:
        return transformers.AutoTokenizer.from_pretrained(name), kind.from_pretrained(name).eval()
    except OSError as error:
        pytest.skip(f"{name} cannot be fetched: {error}")


def compiled(function):
    torch._dynamo.reset()
    return torch.compile(function, backend="weft", options={"fallback": False})


def test_distilgpt2_generates_the_same_tokens():
    tokenizer, model = load(transformers.AutoModelForCausalLM, "distilbert/distilgpt2")
    prompt = tokenizer("The loom was the first machine to", return_tensors="pt")
    settings = {"max_new_tokens": 24, "do_sample": False, "pad_token_id": tokenizer.eos_token_id}
    expected = model.generate(**prompt, **settings)
    model.forward, launches = compiled(model.forward), weft.stats().launches
    assert model.generate(**prompt, **settings).tolist() == expected.tolist()
    assert weft.stats().launches - launches > 24 * 6 * 4


def test_minilm_gives_the_same_embeddings():
    tokenizer, model = load(transformers.AutoModel, "sentence-transformers/all-MiniLM-L6-v2")

    def embed(batch):
        mask = batch["attention_mask"][..., None]
        return torch.nn.functional.normalize((model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1))

    function = compiled(embed)
    for sentences in (
        ["Warp and weft.", "A shuttle carries the thread across the loom."],
        ["One", "more", "batch here"],
    ):
        batch = dict(tokenizer(sentences, padding=True, return_tensors="pt"))
        with torch.no_grad():
            torch.testing.assert_close(function(batch), embed(batch), rtol=0, atol=2e-6)
