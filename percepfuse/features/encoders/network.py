"""A pretrained network in memory, shared by every encoder of the process that names it."""

import json
import textwrap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from ..._optional import require
from .dense import speed_up
from .hub import locate

Kind = Literal["text", "image"]

_LOCAL = {"local_files_only": True, "trust_remote_code": False}
_UNUSED = (
    "pooler",
    "mask_token",
    "num_batches_tracked",
)  # parts that a checkpoint may lack, since no feature needs them
_loading = threading.Lock()


@dataclass(frozen=True)
class Network:
    """A model that is ready to run."""

    module: Any  # of PyTorch
    preparer: Any  # the tokenizer, or the image processor that holds the size and the colour scale
    device: Any
    revision: str
    pooling: str  # which tokens stand for a text: "first", "last" or "all"

    def states(self, **inputs: Any) -> list[Any]:
        """Return the input's embedding and each layer's output, as tensors. Call it inside `running`."""
        torch = require("torch")
        tensors = {name: torch.as_tensor(value, device=self.device) for name, value in inputs.items()}
        output = self.module(**tensors, output_hidden_states=True)
        if maps := output.get("reshaped_hidden_states"):  # of a transformer whose grid shrinks from layer to layer
            return list(maps)
        return [*output.hidden_states[:-1], output.last_hidden_state]  # which has had the model's last normalisation


def load_network(kind: Kind, name: str, revision: str | None, device: str | None) -> Network:
    """Return the network of a model with this `full_name`. The default device is the GPU, if PyTorch has one."""
    torch, _ = require("torch"), require("transformers")
    try:
        where = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        torch.empty(0, device=where)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(f"PyTorch cannot use the device {device!r} ({error}).") from None
    with _loading:
        return _load(kind, name, *locate(name, revision), where)


@lru_cache(maxsize=2)
def _load(kind: Kind, name: str, folder: Path, revision: str, device: Any) -> Network:
    torch, transformers = require("torch"), require("transformers")
    try:
        # Parts that the checkpoint lacks get random weights, which must not move the host's generator.
        with _quiet(transformers.logging), torch.random.fork_rng(devices=[]):
            module, report = transformers.AutoModel.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **_LOCAL
            )
            module = _part_for(kind, module)
            auto = transformers.AutoTokenizer if kind == "text" else transformers.AutoImageProcessor
            preparer = auto.from_pretrained(folder, **_LOCAL)
    except MemoryError:
        raise
    except Exception as error:  # Each architecture has its own ways to fail.
        cause = textwrap.shorten(str(error), 200).rstrip(".")
        raise ValueError(f"{name} cannot be loaded as a model of {kind}s ({cause}).") from error
    if missing := sorted(key for key in report["missing_keys"] if not any(part in key for part in _UNUSED)):
        raise ValueError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    if kind == "text" and len(preparer) <= len(preparer.all_special_tokens) + 1:  # transformers makes up an empty one
        raise ValueError(f"{name} lacks the vocabulary of its tokenizer.")
    module.config.use_cache = False
    module.eval().requires_grad_(False).to(device)
    if device.type == "cpu":
        speed_up(module)
    return Network(module, preparer, device, revision, _pooling(folder))


def _part_for(kind: Kind, module: Any) -> Any:
    """The part that reads this kind of input, of a model that also reads the other kind or writes text."""
    module = getattr(module, "text_model" if kind == "text" else "vision_model", module)
    if module.main_input_name != ("input_ids" if kind == "text" else "pixel_values"):
        raise ValueError(f"it takes {module.main_input_name.replace('_', ' ')}")
    if not getattr(module.config, "is_encoder_decoder", False):
        return module
    if kind == "image":
        raise ValueError("it is made to detect or to caption, and not to describe")
    return module.get_encoder()


def _pooling(folder: Path) -> str:
    """The tokens that a sentence model was trained to gather its meaning in."""
    path = folder / "1_Pooling" / "config.json"
    settings = json.loads(path.read_text("utf-8")) if path.is_file() else {}
    for pooling, mode, flag in (("first", "cls", "cls_token"), ("last", "lasttoken", "lasttoken")):
        if settings.get("pooling_mode") == mode or settings.get(f"pooling_mode_{flag}"):
            return pooling
    return "all"


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Keep transformers from printing a bar, and a table of the weights that it did not need."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def restoring_threads() -> Iterator[None]:
    """Leave PyTorch's number of threads as the host had it."""
    torch = require("torch")
    before = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def running() -> Iterator[None]:
    """Run networks on this thread alone. Batches go side by side, so the number of threads changes no result."""
    torch = require("torch")
    with restoring_threads(), torch.inference_mode():
        torch.set_num_threads(1)
        yield
