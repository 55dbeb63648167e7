"""Hugging Face base models, on tiny networks with random weights."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from whycert import InputError, ModelError, Passages, SubspaceEnsemble, attribute
from whycert.subspace.inputs.patches import Patches
from whycert.subspace.models.hugging_face import HuggingFaceModel
from whycert.subspace.training import fine_tune

SPECIAL = {"cls": "[CLS]", "pad": "[PAD]", "sep": "[SEP]", "unk": "[UNK]", "mask": "[MASK]"}
WORDS = [f"w{at}" for at in range(20)]
TEXT = "w0 w1, w2 w3-w4 w5 w6 w7! w8 w9"
NAMES = ("bad", "fair", "good")
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 16, "id2label": dict(enumerate(NAMES)), "initializer_range": 1.0}


def tokenizer(**special):
    tokens = [*SPECIAL.values(), *WORDS]
    core = Tokenizer(models.WordLevel({token: at for at, token in enumerate(tokens)}, "[UNK]"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    special = special or {f"{role}_token": token for role, token in SPECIAL.items()}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **special)


def network(family="Bert", head="ForSequenceClassification", **changes):
    torch.manual_seed(0)
    sizes = SIZES | {"vocab_size": 25, "max_position_embeddings": 24, "pad_token_id": 1}
    config = getattr(transformers, f"{family}Config")(**sizes | changes)
    return getattr(transformers, family + head)(config)


def decoder():
    made = network("Llama", pad_token_id=None, bos_token_id=0, eos_token_id=2)
    return made, tokenizer(eos_token="[SEP]", model_input_names=["input_ids", "attention_mask"])


def vision(**changes):
    torch.manual_seed(0)
    config = transformers.ViTConfig(image_size=8, patch_size=4, **SIZES | changes)
    # The name of the processor that needs no torchvision differs between releases.
    kind = getattr(transformers, "ViTImageProcessorPil", None) or transformers.ViTImageProcessor
    return transformers.ViTForImageClassification(config), kind(size={"height": 8, "width": 8})


def zero_shot():
    model = network(label2id={"entailment": 0, "neutral": 1, "contradiction": 2})
    return transformers.pipeline("zero-shot-classification", model, tokenizer=tokenizer())


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def through_pipeline(task, folder, **options):
    pipeline = transformers.pipeline(task, str(folder), device="cpu")

    def model(batch):
        return [pipeline(each)[0]["label"] for each in batch]

    return SubspaceEnsemble(model, labels=NAMES, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("bert"), network(), tokenizer())


@pytest.mark.parametrize("token", [None, "[MASK]"])
def test_every_form_of_a_model_votes_as_the_pipeline_does(folder, token):
    options = {"drop_rate": 0.6, "n_samples": 60}
    peer = through_pipeline("text-classification", folder, mask_token=token, **options)
    expected = peer.explain(TEXT, compare=True)
    assert len(set(expected.votes)) > 1
    for model in (
        folder,
        str(folder),
        (network(), tokenizer()),
        transformers.AutoModelForSequenceClassification.from_pretrained(folder),
        transformers.pipeline("text-classification", str(folder)),
        HuggingFaceModel(folder, device="cpu"),
    ):
        assert SubspaceEnsemble(model, mask_token=bool(token), **options).explain(TEXT) == expected


def test_texts_run_by_length_without_padding_and_the_model_is_left_alone():
    model, shapes = network(), []

    def watch(_, __, given):
        assert given["attention_mask"].all()
        shapes.append(given["input_ids"].shape)

    model.register_forward_pre_hook(watch, with_kwargs=True)
    SubspaceEnsemble((model, tokenizer()), drop_rate=0.6).predict(TEXT)
    batched = [length for count, length in shapes if count > 1]
    assert len(batched) == len(set(batched)) > 1
    assert all(module.training for module in model.modules())


def test_a_model_that_must_move_is_copied():
    model = network()
    moved = HuggingFaceModel((model, tokenizer()), device="meta").network
    assert (model.device.type, moved.device.type) == ("cpu", "meta")
    assert HuggingFaceModel((model, tokenizer()), device="cpu").network is model


def test_a_close_vote_does_not_depend_on_its_batch():
    def nearly_tied(_, __, logits):
        return torch.tensor([1, 1 + (1e-6 if len(logits) > 1 else -1e-6), 0]).expand_as(logits)

    model = network()
    model.classifier.register_forward_hook(nearly_tied)
    classify = HuggingFaceModel((model, tokenizer()))
    assert classify(["w1", "w2"]) == classify(["w1"]) * 2 == ["bad", "bad"]


def test_a_decoder_without_padding_votes():
    model, words = decoder()
    texts = [f"w1 {word}" for word in WORDS]
    alone = [model.eval()(**words(text, return_tensors="pt")).logits.argmax() for text in texts]
    assert HuggingFaceModel((model, words))(texts) == [NAMES[vote] for vote in alone]


@pytest.mark.parametrize(("family", "limit"), [("Bert", 24), ("Roberta", 22)])
def test_a_long_text_is_never_cut_silently(family, limit):
    pair = network(family), tokenizer()
    fitting, long = "w1 " * (limit - 2), "w1 " * (limit - 1)
    masking = SubspaceEnsemble(pair, mask_token=True, n_samples=5)
    assert masking.explain(fitting).base_prediction in NAMES
    with pytest.raises(InputError, match=f"has {limit + 1} tokens, and it reads {limit}"):
        masking.explain(long)

    dropping = SubspaceEnsemble(pair, n_samples=5).explain(long)
    assert dropping.base_prediction is None
    assert "too long for the base model" in str(dropping)
    cutting = SubspaceEnsemble(HuggingFaceModel(pair, truncate=True), mask_token=True, n_samples=5)
    assert "lost its end" in str(cutting.explain(long))
    assert "lost its end" not in str(cutting.explain(fitting))


def test_labels_may_be_reordered_numbered_or_renamed(folder):
    counts = SubspaceEnsemble(folder).explain(TEXT).vote_counts
    assert SubspaceEnsemble(folder, labels=NAMES[::-1]).explain(TEXT).vote_counts == counts
    by_id = SubspaceEnsemble(folder, labels=[2, 0, 1]).explain(TEXT).vote_counts
    assert {NAMES[at]: count for at, count in by_id.items()} == counts
    assert SubspaceEnsemble(HuggingFaceModel(folder, labels=list("xyz"))).labels == tuple("xyz")
    with pytest.raises(InputError, match="labels are 'bad', 'fair', 'good', not"):
        SubspaceEnsemble(folder, labels=["bad", "good"])
    twins = network(id2label={0: "crane", 1: "crane", 2: "owl"}), tokenizer()
    assert HuggingFaceModel(twins).labels == ("crane (0)", "crane (1)", "owl")


def test_an_image_classifier_votes_as_the_pipeline_does(tmp_path):
    folder, options = saved(tmp_path, *vision()), {"drop_rate": 0.1, "n_samples": 30}
    pixels = np.random.default_rng(0).integers(256, size=(14, 21, 3), dtype=np.uint8)
    peer = through_pipeline("image-classification", folder, features=Patches(), **options)
    expected = peer.explain(Image.fromarray(pixels), compare=True)
    assert len(set(expected.votes)) > 1
    ensemble = SubspaceEnsemble(folder, **options)
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    for image in (Image.fromarray(pixels), pixels, pixels / 255, tensor, tensor / 255):
        assert ensemble.explain(image) == expected
    piped = SubspaceEnsemble(transformers.pipeline("image-classification", str(folder)), **options)
    assert piped.explain(pixels) == expected
    assert ensemble.predict(pixels[..., 0]) in NAMES
    with pytest.raises(InputError, match="normalises them itself"):
        ensemble.explain(pixels / 64 - 2)


def test_a_torch_function_gets_tensors():
    def model(images):
        assert (images.shape[1:], images.dtype) == ((3, 4, 6), torch.float32)
        return images[:, 0, 3, 5] > 0

    ensemble = SubspaceEnsemble(model, labels=[False, True], features=Patches(size=2))
    assert ensemble.explain(torch.ones(3, 4, 6, requires_grad=True)).top(1, label=True) == [5]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda tmp: tmp / "absent", "not a folder"),
        (lambda tmp: str(tmp), "Cannot load"),
        (lambda tmp: saved(tmp, network(head="Model"), tokenizer()), "not a trained classifier"),
        (lambda tmp: saved(tmp, network()), "holds no tokenizer|Cannot load"),
        (lambda tmp: network(), r"Pass \(model, tokenizer\)"),
        (lambda tmp: (network(), vision()[1]), "needs its tokenizer"),
        (lambda tmp: (network(head="ForTokenClassification"), tokenizer()), "not a sequence"),
        (lambda tmp: zero_shot(), "does more than run a classifier"),
        (lambda tmp: tokenizer(), "not a sequence"),
        (lambda tmp: (network(id2label={0: "score"}), tokenizer()), "gives scores"),
        (lambda tmp: (network(problem_type="multi_label_classification"), None), "several labels"),
    ],
)
def test_unusable_models_are_named(make, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        SubspaceEnsemble(make(tmp_path))


def test_unusable_options_are_named(folder, monkeypatch):
    with pytest.raises(InputError, match="cannot read images"):
        SubspaceEnsemble(folder, features=Patches())
    with pytest.raises(InputError, match="Cannot use the device"):
        HuggingFaceModel(folder, device="cuda:99")
    monkeypatch.setattr("whycert.subspace.models.loading.find_spec", lambda name: None)
    with pytest.raises(ModelError, match=r"whycert\[neural\]"):
        SubspaceEnsemble(folder)


def reviews():
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS[at % 2 :: 2], 10)) for at in range(40)]
    return texts, ["no", "yes"] * 20


def test_fine_tuning_gives_an_encoder_a_head_that_votes_well(tmp_path):
    encoder = saved(tmp_path / "base", network(head="Model", initializer_range=0.1), tokenizer())
    (texts, y), losses, state = reviews(), {}, torch.get_rng_state()
    options = {"mask_token": True, "learning_rate": 0.01, "epochs": 15, "device": "cpu"}
    tuned = fine_tune(encoder, texts, y, progress=losses.__setitem__, **options)
    assert torch.equal(torch.get_rng_state(), state)
    assert losses[15] < losses[1] / 3
    tuned.save(tmp_path / "tuned")
    assert SubspaceEnsemble(tmp_path / "tuned", mask_token=True, n_samples=15).predict(texts) == y
    again = fine_tune(encoder, texts, y, **options)
    assert torch.equal(again.network.classifier.weight, tuned.network.classifier.weight)


def test_fine_tuning_masks_afresh_and_leaves_the_original():
    model, seen = network(id2label={0: "yes", 1: "no"}), []
    model.register_forward_pre_hook(
        lambda *call: seen.append(call[2]["input_ids"]), with_kwargs=True
    )
    before, texts = model.classifier.weight.clone(), [" ".join(WORDS)] * 2
    tuned = fine_tune((model, tokenizer()), texts, ["no", "yes"], mask_token=True)
    assert (torch.cat(seen) == 4).sum(dim=1).tolist() == [16] * 20
    assert len(torch.cat(seen).unique(dim=0)) == 20
    assert tuned.labels == ("yes", "no")
    assert torch.equal(model.classifier.weight, before)
    assert not torch.equal(tuned.network.classifier.weight.cpu(), before)


def test_fine_tuning_takes_ids_decoders_and_images(folder):
    texts = ["w1 w2 w3", "w4", "w5,w6 w7"]
    assert fine_tune(folder, texts, [2, 0, 1], epochs=1).labels == (0, 1, 2)
    assert fine_tune(folder, texts, [1, 0, 1], epochs=1).network.config.num_labels == 2
    assert fine_tune(decoder(), texts, NAMES, drop_rate=0, epochs=1)(texts)[0] in NAMES

    images = [np.full((8, 8, 3), shade, np.uint8) for shade in (60, 255) * 8]
    model, options = vision(initializer_range=0.1), {"features": Patches(size=2), "drop_rate": 0.5}
    tuned = fine_tune(model, images, ["bad", "good"] * 8, learning_rate=0.01, epochs=30, **options)
    assert SubspaceEnsemble(tuned, n_samples=15, **options).predict(images[:2]) == ["bad", "good"]


def test_fine_tuning_refuses_before_it_starts(folder):
    with pytest.raises(InputError, match="new head"):
        fine_tune((network(), tokenizer()), *reviews())
    with pytest.raises(InputError, match="it reads 24"):
        fine_tune(folder, ["w1", "w1 " * 30], [0, 1], mask_token=True)


@pytest.mark.parametrize("family", ["Bert", "DistilBert", "Roberta", "XLMRoberta"])
def test_skipping_unread_tokens_changes_no_probability(family):
    sizes = {"hidden_dim": 16} if family == "DistilBert" else {}
    made, texts = network(family, num_hidden_layers=2, **sizes).eval(), [TEXT, "w3 w1", "w5"]
    model = HuggingFaceModel((made, tokenizer(model_input_names=["input_ids"])), device="cpu")
    found = model.probabilities(texts)
    for text, row in zip(texts, found, strict=True):
        plain = made(**model.encode([text], return_tensors="pt"), output_hidden_states=True)
        assert row == pytest.approx(plain.logits.softmax(dim=1)[0].tolist(), abs=1e-4)
        assert plain.hidden_states[-1].shape[1] > 1


def test_attribute_has_the_models_label_and_reads_only_what_it_reads(folder):
    model, long = HuggingFaceModel(folder, truncate=True), " ".join(WORDS * 2)
    found = attribute(folder, TEXT, max_queries=40)
    assert ([found.prediction], found.scale) == (model([TEXT]), "log-odds")
    assert found.probability == pytest.approx(model.probabilities([TEXT]).max())
    with pytest.raises(InputError, match=r"longer than the model reads.*truncate"):
        attribute(folder, long)
    cut = attribute(model, long, max_queries=40)
    assert ([cut.prediction], cut.features) == (model([long]), tuple(long.split()[:22]))
    assert "reads only the first" in str(cut)
    passages = attribute(model, [long, TEXT], features=Passages("good"))
    assert "lost its end" in str(passages)


def test_a_long_text_gets_short_subsets_within_a_budget_of_words(monkeypatch):
    model = HuggingFaceModel((network(max_position_embeddings=256), tokenizer()))
    sent, ask = [], model.probabilities
    monkeypatch.setattr(model, "probabilities", lambda texts: sent.extend(texts) or ask(texts))
    found = attribute(model, " ".join(WORDS * 10))
    assert found.drop_rate == pytest.approx(0.88)
    assert 5000 < sum(len(text.split()) for text in sent) < 6500


def test_attribute_takes_a_networks_image():
    model = HuggingFaceModel(vision())
    image = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    found = attribute(model, image, features=Patches(size=4))
    assert ([found.prediction], found.grid.shape, found.scores.any()) == (
        model([image]),
        (2, 2),
        True,
    )
