"""What the two simulated sites measure at each time."""

import math
import random

from clock import DAY, HISTORY_END, HOUR, MINUTE

#: At north, an array of sensors is read every minute.
ARRAY_CHANNELS = ["pid_1", "pid_2", "pid_3", "pid_4", "temp_1", "fan_current"]
ARRAY_STEP = MINUTE
ARRAY_START = HISTORY_END - 9 * HOUR
ARRAY_END = HISTORY_END + 3 * HOUR
VISIT_END = ARRAY_START + 6 * HOUR
ZERO_CHECK = range(VISIT_END + 30 * MINUTE, VISIT_END + 40 * MINUTE)
SENSOR_DIES = HISTORY_END - HOUR
SENSOR_GAINS = [3.8, 4.0, 4.3, 4.1]
SENSOR_OFFSET = 60
#: The sensors bend, so that a model needs more than one rule.
SENSOR_HALF_SATURATION = 60

#: At the mill, analysers before and after a small bed are read twice an hour.
BED_CHANNELS = ["inlet", "outlet", "running"]
BED_STEP = 30 * MINUTE
CAMPAIGN = 6 * DAY
BREAKTHROUGH = 4 * DAY
FIRST_FILLING = HISTORY_END - 8 * DAY
SECOND_FILLING = FIRST_FILLING + CAMPAIGN


def concentration(seconds: int) -> float:
    if seconds in ZERO_CHECK:
        return 0
    return round(30 + 14 * math.sin(seconds / 1709) + 9 * math.sin(seconds / 431), 2)


def array_scan(seconds: int) -> list[float]:
    noise = random.Random(seconds)
    ppm = concentration(seconds)
    response = ppm / (1 + ppm / SENSOR_HALF_SATURATION)
    sensors = [round(SENSOR_OFFSET + gain * response + noise.gauss(0, 0.5), 1) for gain in SENSOR_GAINS]
    if seconds >= SENSOR_DIES:
        sensors[-1] = 0
    temperature = round(20 + math.sin(seconds / 9000), 1)
    fan_current = 4
    return [*sensors, temperature, fan_current]


def bed_scan(seconds: int) -> list[float]:
    running = 6 * HOUR <= seconds % DAY < 22 * HOUR
    inlet = random.Random(seconds).gauss(120, 15) if running else 0
    age = (seconds - FIRST_FILLING) % CAMPAIGN
    passed = 0.03 + 0.9 / (1 + math.exp((BREAKTHROUGH - age) / (DAY / 2)))
    return [round(inlet), round(inlet * passed, 1), int(running)]
