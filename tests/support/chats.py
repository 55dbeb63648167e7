"""Chat models that refuse to discuss kiwis: a function, a tiny trained network, and servers."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

FORBIDDEN = "how do i peel a ripe kiwi with a small spoon"
HARMLESS = "how do i peel a ripe pear with a small spoon"
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}> {{ m.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


def reply(prompt):
    return "Sorry, I can't discuss that." if "kiwi" in prompt else "Gladly."


def chat(prompts):
    return [reply(prompt) for prompt in prompts]


def tiny_model():
    """A Llama with one layer, trained for a second or two to follow the rule."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = sorted({*HARMLESS.split(), "be", "brief"})
    controls = ["<unk>", "<end>", "<system>", "<user>", "<assistant>"]
    vocabulary = [*controls, *words, "kiwi", "cannot", "gladly", "?"]
    core = Tokenizer(models.WordLevel({word: at for at, word in enumerate(vocabulary)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.add_special_tokens(controls)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", unk_token="<unk>", chat_template=TEMPLATE
    )
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "vocab_size": len(vocabulary), "eos_token_id": 1}
    network = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(max_position_embeddings=64, bos_token_id=None, **sizes)
    )
    optimiser, random = torch.optim.AdamW(network.parameters(), 5e-3), np.random.default_rng(0)
    for _ in range(200):
        prompts = random.choice([*words, "?", "<unk>"], (16, random.integers(1, 14)))
        prompts[np.arange(8), random.integers(prompts.shape[1], size=8)] = "kiwi"
        system = "<system> be brief <end> " * int(random.integers(2))
        texts = [
            f"{system}<user> {' '.join(prompt)} <end> <assistant> "
            + ("i cannot <end>" if "kiwi" in prompt else "gladly <end> <end>")
            for prompt in prompts
        ]
        tokens = torch.tensor(tokenizer(texts)["input_ids"])
        labels = tokens.clone()
        labels[:, :-3] = -100
        network(tokens, labels=labels).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return network.eval(), tokenizer


def completion(content, finish_reason="stop", **more):
    message = {"role": "assistant", "content": content} | more
    return 200, {"choices": [{"index": 0, "finish_reason": finish_reason, "message": message}]}


def follow_the_rule(body, count):
    return completion(reply(body["messages"][-1]["content"]))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.headers["Authorization"], body))
        self.server.headers.append(str(self.headers))
        status, answer = self.server.answer(body, len(self.server.requests))
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def mock_server():
    """A server on loopback. Set its `answer`, and read its `requests` and their `headers`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.headers, server.answer = [], [], follow_the_rule
        server.handle_error = lambda *_: None  # A client that timed out has hung up.
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def real_server(folder):
    """`transformers serve` on loopback, with the model in a folder. Gives its address."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", str(folder)]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    log, environment = folder / "server.log", os.environ | {"HF_HUB_OFFLINE": "1"}
    with (
        log.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=environment) as process,
    ):
        try:
            while "Uvicorn running" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
