"""Programs set spconv's switches here. None of them has an effect."""

__all__: list[str] = []

SPCONV_USE_DIRECT_TABLE = True
SPCONV_ALLOW_TF32 = False
