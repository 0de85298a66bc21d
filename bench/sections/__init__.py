"""The sections of the report. A new one is a function that yields figures, and a line here."""

from collections.abc import Callable, Iterable

from .. import matrix
from ..figures import Figure
from ..sampling import Sampler
from . import (
    adapters,
    connections,
    crowding,
    endurance,
    footprint,
    growth,
    machine,
    manager,
    middleware,
    packets,
    routing,
    scale,
    simulate,
    subnets,
    timed,
    transfers,
    usnic,
    wire,
)

SECTIONS: dict[str, Callable[[Sampler], Iterable[Figure]]] = {
    "machine": machine.limits,
    "latency": transfers.write_latency,
    "bandwidth": transfers.write_bandwidth,
    "verbs": transfers.other_latencies,
    "rate": transfers.message_rate,
    "lists": transfers.list_rate,
    "check": transfers.checked_rate,
    "packets": packets.beside_direct,
    "ucx": middleware.ucx,
    "mpi": middleware.mpi,
    "mlx5": adapters.mlx5,
    "hns": adapters.hns,
    "wire": wire.wire,
    "usnic": usnic.beside_udp,
    "crowding": crowding.spinning_ranks,
    "scale": scale.operation_cost,
    "isolation": scale.isolation,
    "connections": connections.connection_cost,
    "growth": growth.cost_per_item,
    "switches": subnets.switches,
    "lids": subnets.lid_space,
    "ibsim": manager.beside_ibsim,
    "largest": manager.largest,
    "routing": routing.speed,
    "balance": routing.balance,
    "simulate": simulate.speed,
    "timed": timed.cost,
    "matrix": matrix.gaps,
    "startup": footprint.startup,
    "idle": footprint.idle,
    "endurance": endurance.memory,
}
