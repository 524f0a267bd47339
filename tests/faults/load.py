"""The users. Each owns some jobs, and repeats every request until it is acknowledged."""

import itertools
import time
from dataclasses import dataclass
from functools import partial
from random import Random

import httpx

import serai
from serai.model.problem import UnavailableError
from tests.faults.world import COLOURS, MACHINES, SCRIPTED, SCRIPTED_MEMORY_MB, SHAPES, job_text

USERS = ("user-1", "user-2", "user-3", "operator")
RETRY_S = 0.2


@dataclass(frozen=True)
class Acknowledged:
    id: str
    job_id: str
    action: str
    time: float


class Load:
    def __init__(self, servers, crew, record, api_port, seed):
        self._servers, self._crew, self._record, self._seed = servers, crew, record, seed
        self._api = f"http://127.0.0.1:{api_port}/v1"
        self._tags = itertools.count()
        self.starts_file = crew.folder / "starts"
        self.acknowledged, self.colours, self.eligible = [], dict.fromkeys(MACHINES, "red"), {}
        self.ending = self.abandoned = False

    def routines(self):
        scripted = [name for name in SHAPES if name.startswith("job")]
        return [
            partial(self._use, "user-1", scripted[:9], 0.25),
            partial(self._use, "user-2", scripted[9:18], 0.25),
            partial(self._use, "user-3", [name for name in SHAPES if name not in scripted], 1.5),
            partial(self._use_api, scripted[18:], 0.5),
            self._operate,
        ]

    def _turns(self, who, pause_s):
        random = Random(f"{self._seed} {who}")
        while not self.ending:
            yield random
            time.sleep(random.expovariate(1 / pause_s))

    def _insist(self, request):
        while not self.abandoned:
            try:
                return request()
            except (UnavailableError, httpx.TransportError) as error:
                self._record.note("retries", reason=str(error))
                time.sleep(RETRY_S)
        raise SystemExit

    def _text(self, random, name, *, valid=True):
        tag = f"tag-{next(self._tags)}"
        return tag, job_text(name, random.randint(1, SHAPES[name].most), tag, self.starts_file, valid=valid)

    def _use(self, who, names, pause_s):
        with serai.Client(self._servers.url(who)) as client:
            for random in self._turns(who, pause_s):
                name = random.choice(names)
                (action,) = random.choices(("register", "resend", "invalid", "scale", "stop"), (8, 2, 1, 4, 4))
                if action == "stop":
                    request = partial(client.stop, name)
                elif action == "scale":
                    request = partial(client.scale, name, random.randint(0, SHAPES[name].most))
                else:
                    tag, text = self._text(random, name, valid=action != "invalid")
                    request = partial(client.submit, text, idempotency_key=tag)
                self._acknowledge(self._insist(request).eval_id, name, action)
                if action == "resend":
                    time.sleep(random.random() / 5)
                    self._insist(request)

    def _use_api(self, names, pause_s):
        def register(tag, job):
            # A connection of its own each time, so that both api workers get some.
            reply = http.post(f"{self._api}/jobs", params={"idempotency_token": tag}, json={"Job": job})
            if reply.status_code == 503:
                raise UnavailableError(reply.text)
            assert reply.status_code == 200, f"the api answered {reply.status_code}: {reply.text}"
            return reply.json()["EvalID"]

        with httpx.Client(trust_env=False, timeout=3, headers={"Connection": "close"}) as http:
            for random in self._turns("api", pause_s):
                tag, text = self._text(random, name := random.choice(names))
                self._acknowledge(
                    self._insist(partial(register, tag, serai.parse_job(text).to_api())), name, "register"
                )

    def _acknowledge(self, submission_id, name, action):
        self.acknowledged.append(Acknowledged(submission_id, name, action, time.time()))
        self._record.note("submissions acknowledged", id=submission_id, job=name, action=action)

    def _operate(self):
        with serai.Client(self._servers.url("operator")) as client:
            for number, name in enumerate(SCRIPTED):
                self._report(client, name, COLOURS[number % len(COLOURS)])
            for random in self._turns("operator", 0.4):
                name, colour = random.choice(SCRIPTED + MACHINES), random.choice(COLOURS)
                if name in MACHINES:
                    self._crew.paint(name, colour)
                    self.colours[name] = colour
                elif random.random() < 0.8:
                    self._report(client, name, colour)
                else:
                    self.eligible[name] = random.random() < 0.7
                    self._insist(partial(client.set_eligibility, name, self.eligible[name]))
                self._record.note("node changes", node=name)

    def _report(self, client, name, colour):
        attributes = {"colour": colour, "driver.raw_exec": "1", "kernel.name": "linux"}
        node = serai.Node(name=name, cpu_mhz=10**5, memory_mb=SCRIPTED_MEMORY_MB, disk_mb=10**5, attributes=attributes)
        self._insist(partial(client.report_nodes, [node]))
        self.colours[name] = colour
