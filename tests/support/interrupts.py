"""Ctrl-C at a chosen step."""

import signal


def interrupt_at(monkeypatch, objective, stop):
    end_step = objective.end_step

    def interrupting(self, step, steps):
        if step == stop:
            signal.raise_signal(signal.SIGINT)
        return end_step(self, step, steps)

    monkeypatch.setattr(objective, "end_step", interrupting)
