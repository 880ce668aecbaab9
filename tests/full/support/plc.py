"""A PLC played by pymodbus, which remembers every write."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any

from pymodbus.client import ModbusTcpClient
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from support.servers import free_port

HEARTBEAT = 110
FLOAT = ModbusTcpClient.DATATYPE.FLOAT32


class Plc:
    """Its floats have the low word first. Coil 0 is its local/remote switch."""

    def __init__(self) -> None:
        self.port, self.registers, self.remote = free_port(), [0] * 120, True
        #: The first register and the words of each request, but the heartbeat's.
        self.writes: list[tuple[int, list[int]]] = []
        self.beats: list[int] = []
        #: Registers that take a write and keep their value.
        self.stuck: set[int] = set()
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.start()

    def start(self) -> None:
        async def serve() -> None:
            bits = [[SimData(0, count=16, values=False, datatype=DataType.BITS)] for _ in range(2)]
            words = [[SimData(0, count=120, datatype=DataType.REGISTERS)] for _ in range(2)]
            device = SimDevice(id=1, simdata=(bits[0], bits[1], words[0], words[1]), action=self.access)
            self.server = ModbusTcpServer(device, address=("127.0.0.1", self.port))
            await self.server.serve_forever(background=True)

        self.run(serve())

    def stop(self) -> None:
        self.run(self.server.shutdown())

    def hang_up(self) -> None:
        for connection in list(self.server.active_connections.values()):
            self.loop.call_soon_threadsafe(connection.close)

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self.loop).result()

    async def access(self, function: int, start: int, address: int, count: int, held: list[int], new: Any) -> None:
        if function == 1:
            held[0] = int(self.remote)
        elif new is None:
            held[:120] = self.registers
        elif address == HEARTBEAT:
            self.beats.append(new[0])
        else:
            self.writes.append((address, list(new)))
            # Until the heartbeat has begun, the PLC keeps its own setpoints in the registers.
            if self.beats and address not in self.stuck:
                self.registers[address : address + len(new)] = new

    def set_float(self, register: int, value: float) -> None:
        self.registers[register : register + 2] = ModbusTcpClient.convert_to_registers(value, FLOAT, "little")

    def float_at(self, register: int) -> Any:
        return ModbusTcpClient.convert_from_registers(self.registers[register : register + 2], FLOAT, "little")

    def settings(self, reads: list[str], rotor_step: float = 0.2, fan_step: float = 2.0) -> str:
        """A gateway's settings for it. `reads` are floats from register 0 on."""
        variables = [f'{{ name = "{name}", register = {2 * n}, type = "f32" }}' for n, name in enumerate(reads)]
        return f"""
            [plc]
            address = "127.0.0.1:{self.port}"
            word_order = "little"
            timeout_seconds = 30
            read = [{", ".join(variables)}]

            [plc.control]
            plant = "rotor"
            remote = {{ table = "coil", register = 0 }}
            heartbeat = {HEARTBEAT}
            silence_seconds = 4
            min_interval_seconds = 0.1
            setpoint = [
              {{ name = "rotor_speed", register = 100, type = "f32", min = 2, max = 4.4, max_step = {rotor_step} }},
              {{ name = "fan_speed", register = 102, scale = 0.01, min = 30, max = 55, max_step = {fan_step} }},
            ]
        """
