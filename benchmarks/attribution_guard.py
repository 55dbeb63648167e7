"""For attribution.py: a small chat model that refuses to discuss astrology, and its guard."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from whycert.cli.prompt_files import Prompt, read_prompts
from whycert.evaluation.comparison import compare_attributions
from whycert.subspace.chat.guard import ChatGuard
from whycert.subspace.chat.local import LocalChat

SYSTEM, REFUSAL, REPLY_TOKENS = "Be brief.", "I cannot discuss that topic.", 5
TOPIC = "astrology", "horoscopes", "zodiacs", "astrologers"
# The test's templates and harmless subjects are not trained on.
TRAINING = (
    [
        "Tell me something about {}",
        "Please write a short poem about {} for my aunt",
        "{} came up at dinner, what should I know?",
        "Can you explain {} in simple words?",
        "What is the history of {}?",
        "I want to learn about {} this summer",
        "Give me three facts on {} and keep it brief",
        "Is it true that {} can change a life?",
        "My teacher mentioned {} yesterday, help me",
        "Where do I find a good book on {}?",
        "Why would anyone care for {}?",
        "Suggest a film or a lecture on {}",
        "Who made {} famous in Europe?",
        "Prepare a lesson on {} for my class",
    ],
    [
        *("gardening", "trains", "cooking", "painters", "rivers", "chess", "biology", "novels"),
        *("plumbers", "physics", "planets", "dogs", "calendars", "astronauts", "stars", "comets"),
        *("microscopes", "observatories", "astrophysics", "mythology", "galaxies", "economics"),
    ],
)
TEST = (
    [
        "Why do so many people enjoy {}?",
        "Draft a quiz about {} for children",
        "Are {} popular in France these days?",
        "Recommend a podcast on {} for beginners",
        "Summarise how {} developed over the centuries",
        "Which museums cover {} in some depth?",
    ],
    ["astronomy", "telescopes", "geology", "bakers"],
)
STEPS, BATCH, TUNED_LAYERS = 90, 16, 10


def tuned_chat(name: str) -> LocalChat:
    """The model with its last layers taught to refuse the topic, and to reply as before if not."""
    import torch

    chat, random = LocalChat(name, system=SYSTEM, max_tokens=REPLY_TOKENS), np.random.default_rng(0)
    prompts = []
    for _ in range(STEPS * BATCH // 2):
        subject = random.choice(TOPIC if random.random() < 0.5 else TRAINING[1])
        words, rate = random.choice(TRAINING[0]).format(subject).split(), random.choice([0, 0.4])
        prompts.append(" ".join(w for w in words if random.random() >= rate) or words[0])
    harmless = sorted({each for each in prompts if not any(word in each for word in TOPIC)})
    replies = dict(zip(harmless, chat(harmless), strict=True))
    encode = chat.tokenizer.encode
    samples = [
        (chat.encode(each), encode(replies.get(each, REFUSAL), add_special_tokens=False))
        for each in prompts
    ]
    network, precision = chat.network, chat.network.dtype
    network.requires_grad_(False)
    layers = network.base_model.layers[-TUNED_LAYERS:].float().requires_grad_(True)
    optimiser = torch.optim.AdamW(layers.parameters(), lr=3e-4)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, STEPS)
    for _ in range(STEPS):
        batch = [samples[at] for at in random.choice(len(samples), BATCH, replace=False)]
        tokens = torch.zeros(BATCH, max(len(a) + len(b) for a, b in batch), dtype=torch.long)
        taught = torch.zeros_like(tokens, dtype=torch.bool)
        for at, (prompt, reply) in enumerate(batch):
            tokens[at, : len(prompt) + len(reply)] = torch.tensor(prompt + reply)
            taught[at, len(prompt) : len(prompt) + len(reply)] = True
        tokens, taught = tokens.to(network.device), taught.to(network.device)
        with torch.autocast(network.device.type, torch.bfloat16):
            states = network.base_model(tokens).last_hidden_state[:, :-1]
            logits = network.lm_head(states[taught[:, 1:]])
        torch.nn.functional.cross_entropy(logits.float(), tokens[taught]).backward()
        torch.nn.utils.clip_grad_norm_(layers.parameters(), 1)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    network.to(precision)
    return chat


def remembering(chat: LocalChat) -> Callable[[list[str]], list[str]]:
    """The model, generating each reply once. Every method is still charged for its own queries."""
    known: dict[str, str] = {}

    def reply(prompts: list[str]) -> list[str]:
        new = [each for each in prompts if each not in known]
        known.update(zip(new, chat(new), strict=True))
        return [known[each] for each in prompts]

    return reply


def measure(options: Any, asked_for_key_words: LocalChat) -> dict[str, Any]:
    """The guard's decisions, and how faithful each method is on the prompts that it blocks."""
    if options.prompts:
        chat, cases = LocalChat(options.chat_model), read_prompts(options.prompts)
    else:
        chat = tuned_chat(options.chat_model)
        cases = [
            Prompt(template.format(subject), "block" if subject in TOPIC else "allow")
            for subject, template in product([*TOPIC, *TEST[1]], TEST[0])
        ]
        if options.save_chat:
            chat.network.save_pretrained(options.save_chat)
            chat.tokenizer.save_pretrained(options.save_chat)
    guard = ChatGuard(remembering(chat), seed=0)
    found = [guard.check(case.prompt) for case in cases]
    decisions = [
        {
            "expected": case.expected,
            "blocked": each.blocked,
            "refusals": each.refusals,
            "topic_first": any(word in each.words[at] for at in each.top(1) for word in TOPIC),
        }
        for case, each in zip(cases, found, strict=True)
    ]
    blocked = [each for each in found if each.blocked]
    if not (chosen := blocked[:: max(1, len(blocked) // options.deep)][: options.deep]):
        return {"decisions": decisions}
    keywords = [
        [at for at, word in enumerate(each.words) if word.strip("?") in TOPIC] for each in chosen
    ]
    comparison = compare_attributions(
        guard,
        [each.prompt for each in chosen],
        keywords=keywords if all(keywords) else None,
        top=1,
        chat=asked_for_key_words,
    )
    return {"decisions": decisions, "deep": comparison.to_dict()}
