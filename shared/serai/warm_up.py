"""Getting a long-lived process ready, so that its first piece of work is as quick as the rest."""

import gc

from pydantic import BaseModel

# The default of 700 has the collector walk a placement worker's whole fleet again and again during one large plan.
YOUNG_OBJECTS = 50_000


def warm_up() -> None:
    """Builds the models that were imported, which put that off for the sake of short commands."""
    waiting = BaseModel.__subclasses__()
    while waiting:
        model = waiting.pop()
        waiting += model.__subclasses__()
        if model.__module__.startswith("serai."):
            model.model_rebuild()
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
