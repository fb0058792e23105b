"""Pickling of objects that hold compiled graphs, or the namespace of a formula."""

import cloudpickle


class ByValue:
    """Its attributes go through cloudpickle, which also takes local functions and modules."""

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))
