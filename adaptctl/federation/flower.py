"""Nodes on other machines, over Flower's gRPC stream.

A node dials out, so it opens no port, and it runs only the code that is installed on it.
"""

import ipaddress
import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import Queue
from typing import Any

import grpc
from flwr.common import Code, FitIns, FitRes, Parameters, Status, serde
from flwr.proto.transport_pb2 import ClientMessage
from flwr.proto.transport_pb2_grpc import FlowerServiceStub, add_FlowerServiceServicer_to_server
from flwr.server import SimpleClientManager
from flwr.server.client_proxy import ClientProxy
from flwr.server.superlink.fleet.grpc_bidi.flower_service_servicer import FlowerServiceServicer
from flwr.server.superlink.fleet.grpc_bidi.grpc_bridge import GrpcBridge, GrpcBridgeClosed
from flwr.server.superlink.fleet.grpc_bidi.grpc_client_proxy import GrpcClientProxy

from adaptctl.errors import CheckFailed, InputError, name_some
from adaptctl.federation.fitting import Mismatch
from adaptctl.federation.keys import Keys
from adaptctl.federation.messages import Facts, Hello, Message
from adaptctl.methods.alignment.settings import FadaSettings

POLL_SECONDS = 0.2
GREETING_SECONDS = 10.0
SPARE_CONNECTIONS = 8
# The pings find a peer whose machine died without closing the connection.
OPTIONS = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.so_reuseport", 0),
]

Check = Callable[[Hello], str | None]
"""Says why a node may not join."""

log = logging.getLogger(__name__)


def keys_for(address: str, folder: Path | None) -> Keys | None:
    """Only on loopback may there be none."""
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):(\d{1,5})", address)
    if not match or not 0 < int(match[3]) < 2**16:
        raise InputError(f"{address} is no address. Write HOST:PORT, such as 127.0.0.1:9092.")
    if folder:
        return Keys.read(folder)
    if not _is_loopback(match[1] or match[2]):
        raise InputError(
            f"{address} is beyond this machine, so it needs TLS and authenticated nodes. "
            "Make keys with `adaptctl federate-keys`, and give --keys DIR."
        )
    return None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parameters(message: Message) -> Parameters:
    return Parameters([message.to_bytes()], "safetensors")


class _ProvenProxy(GrpcClientProxy):
    def __init__(self, cid: str, bridge: GrpcBridge, name: str) -> None:
        super().__init__(cid, bridge)
        self.name = name


class _ProvingServicer(FlowerServiceServicer):
    """Ties each connection to the name in its certificate, which TLS has verified."""

    def Join(self, request_iterator: Iterator[ClientMessage], context: Any) -> Iterator[Any]:
        name = context.auth_context()["x509_common_name"][0].decode()
        own = FlowerServiceServicer(
            self.client_manager, grpc_client_proxy_factory=partial(_ProvenProxy, name=name)
        )
        return own.Join(request_iterator, context)


class FlowerNodes:
    """Nodes may come and go. One still at an earlier round finishes it, and that answer is dropped."""

    def __init__(self, count: int, settings: FadaSettings, check: Check) -> None:
        self.count = count
        self.manager = SimpleClientManager()
        self._settings = settings
        self._pool = ThreadPoolExecutor(count + SPARE_CONNECTIONS)
        self._hellos: dict[str, Hello | None] = {}
        """By connection; None for one that was turned away."""
        self._busy: dict[str, Future[Message | None]] = {}
        self._check = check

    def gather(self, *, all_needed: bool) -> list[Hello]:
        deadline = time.monotonic() + self._settings.wait_seconds
        log.info("Waiting for %d nodes.", self.count)
        while len(present := self._present()) < self.count and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        if not present or (all_needed and len(present) < self.count):
            raise InputError(
                f"Only {len(present)} of {self.count} nodes joined in {self._settings.wait_seconds:g} s "
                f"({name_some(present) or 'none'}). Start the others, check their --keys, "
                "or raise fada.wait_seconds."
            )
        return [hello for hello, _ in present.values()][: self.count]

    def exchange(self, requests: Mapping[str, Message]) -> dict[str, Message]:
        started = time.monotonic()
        asked = {
            name: self._pool.submit(self._ask, proxy, requests[name], None)
            for name, (_, proxy) in self._present().items()
            if name in requests and self._is_idle(name)
        }
        self._busy |= asked
        pending = set(asked.values())
        # A node that fails at once must not start the others' clock.
        while pending and not any(_is_update(future) for future in asked.values()):
            pending = wait(pending, return_when=FIRST_COMPLETED).not_done
        wait(pending, timeout=max(self._settings.patience_seconds, time.monotonic() - started))
        return {
            name: answer for name, future in asked.items() if future.done() and (answer := future.result())
        }

    def dismiss(self, reason: str | None) -> None:
        stop = Message(Facts(kind="stop", reason=reason))
        idle = [proxy for name, (_, proxy) in self._present().items() if self._is_idle(name)]
        wait([self._pool.submit(self._ask, proxy, stop, GREETING_SECONDS) for proxy in idle])

    def _is_idle(self, name: str) -> bool:
        return name not in self._busy or self._busy[name].done()

    def _present(self) -> dict[str, tuple[Hello, ClientProxy]]:
        present: dict[str, tuple[Hello, ClientProxy]] = {}
        for key, proxy in list(self.manager.all().items()):
            if key not in self._hellos:
                self._hellos[key] = self._greet(proxy, present)
            if hello := self._hellos[key]:
                present[hello.name] = hello, proxy
        return present

    def _greet(self, proxy: ClientProxy, present: Mapping[str, object]) -> Hello | None:
        answer = self._ask(proxy, Message(Facts(kind="greet")), GREETING_SECONDS)
        hello = answer.facts.hello if answer else None
        if hello is None:
            return None
        if isinstance(proxy, _ProvenProxy) and proxy.name != hello.name:
            reason: str | None = f"These keys were made for {proxy.name}, not {hello.name}. Leave --name out."
        elif hello.name in present:
            reason = (
                f"A node called {hello.name} has joined already. Give this one a name and keys of its own."
            )
        else:
            reason = self._check(hello)
        if reason:
            log.warning("Turned a node away: %s", reason)
            self._ask(proxy, Message(Facts(kind="stop", reason=reason)), GREETING_SECONDS)
            return None
        log.info("%s has joined.", hello.name)
        return hello

    def _ask(self, proxy: ClientProxy, request: Message, timeout: float | None) -> Message | None:
        try:
            blobs = proxy.fit(FitIns(_parameters(request), {}), timeout, None).parameters.tensors
            return Message.from_bytes(b"".join(blobs), "a node")
        except GrpcBridgeClosed:
            return None
        except InputError as error:
            log.warning("%s", error)
            return None


def _is_update(future: Future[Message | None]) -> bool:
    answer = future.result() if future.done() else None
    return answer is not None and answer.facts.kind == "update"


@contextmanager
def listening(
    address: str, keys: Keys | None, count: int, settings: FadaSettings, check: Check
) -> Iterator[FlowerNodes]:
    """Nodes are dismissed at the end, or on bad input. After anything else they wait for a resumed run."""
    nodes = FlowerNodes(count, settings, check)
    server = grpc.server(ThreadPoolExecutor(2 * count + SPARE_CONNECTIONS), options=OPTIONS)
    servicer = _ProvingServicer if keys else FlowerServiceServicer
    add_FlowerServiceServicer_to_server(servicer(nodes.manager), server)
    try:
        if keys:
            pairs = [(keys.key, keys.certificate)]
            server.add_secure_port(
                address, grpc.ssl_server_credentials(pairs, keys.authority, require_client_auth=True)
            )
        else:
            server.add_insecure_port(address)
    except RuntimeError as error:
        raise InputError(
            f"Cannot listen on {address}. Choose a free port, on an address of this machine."
        ) from error
    server.start()
    try:
        yield nodes
        nodes.dismiss(None)
    except InputError as error:
        nodes.dismiss(
            str(error) if isinstance(error, Mismatch) else "The coordinator stopped; its log has the cause."
        )
        raise
    finally:
        server.stop(grace=0).wait()


def serve(address: str, keys: Keys | None, answer: Callable[[Message], Message], wait_seconds: float) -> None:
    """Answer the coordinator until it says stop. If it goes away, wait for it to come back."""
    deadline, options = (
        time.monotonic() + wait_seconds,
        OPTIONS if keys else [*OPTIONS, ("grpc.enable_http_proxy", 0)],
    )
    while True:
        if keys:
            credentials = grpc.ssl_channel_credentials(keys.authority, keys.key, keys.certificate)
            channel = grpc.secure_channel(address, credentials, options)
        else:
            channel = grpc.insecure_channel(address, options)
        outgoing: Queue[Any] = Queue()
        try:
            for incoming in FlowerServiceStub(channel).Join(iter(outgoing.get, None)):
                blobs = serde.fit_ins_from_proto(incoming.fit_ins).parameters.tensors
                request = Message.from_bytes(b"".join(blobs), "the coordinator")
                if request.facts.kind == "stop":
                    if request.facts.reason:
                        raise InputError(request.facts.reason)
                    return
                result = FitRes(Status(Code.OK, ""), _parameters(answer(request)), 0, {})
                outgoing.put(ClientMessage(fit_res=serde.fit_res_to_proto(result)))
                deadline = time.monotonic() + wait_seconds
        except grpc.RpcError as error:
            if time.monotonic() > deadline:
                raise CheckFailed(
                    f"No coordinator has answered at {address} for {wait_seconds:g} s ({error.details()}). "
                    "Check the address, and that both sides' --keys come from one run of `federate-keys`."
                ) from error
        finally:
            outgoing.put(None)
            channel.close()
        time.sleep(5 * POLL_SECONDS)
