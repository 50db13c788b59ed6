"""Nodes in this process."""

from collections.abc import Mapping, Sequence

from adaptctl.federation.messages import Hello, Message
from adaptctl.federation.node import Node


class LocalNodes:
    """Messages are turned into bytes here too, so that nothing can pass but what a network would carry."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = {node.hello.name: node for node in nodes}

    def gather(self, *, all_needed: bool) -> list[Hello]:
        return [node.hello for node in self._nodes.values()]

    def exchange(self, requests: Mapping[str, Message]) -> dict[str, Message]:
        def carried(message: Message) -> Message:
            return Message.from_bytes(message.to_bytes(), "this process")

        return {
            name: carried(self._nodes[name].answer(carried(request))) for name, request in requests.items()
        }
