"""The shipped recipes; installed as `adaptctl.profiles`."""
