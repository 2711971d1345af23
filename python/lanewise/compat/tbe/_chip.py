"""The chip that a script has chosen."""

from typing import Any

SPEC: dict[str, Any] = {
    "SOC_VERSION": "Ascend910",
    "SHORT_SOC_VERSION": "Ascend910",
    "AICORE_TYPE": "AiCore",
    "CORE_NUM": 32,
    "UB_SIZE": 256 << 10,
    "L1_SIZE": 1 << 20,
    "L2_SIZE": 32 << 20,
    "L0A_SIZE": 64 << 10,
    "L0B_SIZE": 64 << 10,
    "L0C_SIZE": 256 << 10,
}


def lacks(function: str, dtype: str) -> bool:
    """The Ascend 310, which is the chip of the Atlas 200/300/500, compares only float16."""
    return (function, dtype, SPEC["SOC_VERSION"]) == ("vcmp", "float32", "Ascend310")
