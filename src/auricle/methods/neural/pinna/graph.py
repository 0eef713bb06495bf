"""Runs Pinna's ONNX graph on a stream. Models of the first architecture have no other form of inference."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.methods.neural.sessions import open_session
from auricle.model_store import Model


class GraphNetwork:
    """A `MapStream` that carries the graph's state from call to call.

    Args:
        model: A trained Pinna.
        constants: From `SteeredExtractor.compute_constants`.
        thread_count: Maximum number of threads.
    """

    def __init__(self, model: Model, constants: dict[str, FloatArray], thread_count: int) -> None:
        self._session = open_session(model, thread_count)
        self._shapes = {graph_input.name: graph_input.shape for graph_input in self._session.get_inputs()}
        _, channel_count, _, point_count = constants["beams"].shape
        sizes = {
            "points": point_count,
            "channels": channel_count,
            "components": 2 * channel_count,
            "waiting": 0,
        }
        self._state = {
            name: np.zeros([sizes.get(size, size) for size in shape], np.float32)
            for name, shape in self._shapes.items()
            if name.startswith("state")
        }
        self.set_constants(constants)

    def set_constants(self, constants: dict[str, FloatArray]) -> None:
        """See `MapStream.set_constants`."""
        available = constants | {"blurs": constants["operators"][:2]}  # The input of graphs from 0.1.0.
        self._constants = {name: values[None] for name, values in available.items() if name in self._shapes}

    def process(self, features: FloatArray, output_count: int) -> tuple[FloatArray, FloatArray | None]:
        """See `MapStream.process`."""
        inputs = {"features": features[None], "decided": np.array([output_count])}
        outputs = self._session.run(None, inputs | self._constants | self._state)
        counts, *speech = (
            maps.reshape(-1, maps.shape[-1])[:output_count] for maps in outputs[: -len(self._state)]
        )
        self._state = dict(zip(self._state, outputs[-len(self._state) :]))
        frame_axis = self._shapes["state0"].index("waiting")
        self._state["state0"] = np.split(self._state["state0"], [output_count], frame_axis)[1]
        return counts, speech[0] if speech else None
