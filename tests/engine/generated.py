"""Random scenarios in which faults crowd together, so that they land in mid-rebalance."""

from random import Random

ASSIGNORS = ["range", "roundrobin", "id-mod", "cooperative-sticky", "sticky"]
DELIVERIES = ["at-most-once", "at-least-once", "effectively-once"]
POLICIES = ["upgrade", "downgrade", "disabled"]
GAPS_MS = [0, 1, 3, 8, 20, 100, 110, 700, 3_000, 9_000]
SPANS_MS = [5, 150, 2_000, 7_000, 15_000]


def scenario(
    seed, *, records=False, broker_faults=False, topic_changes=True, protocols=("classic",)
):
    """With two `protocols`, each process speaks either, so the group changes back and forth."""
    random = Random(seed)
    names = ["x", "y", "z"]
    counts = {name: random.randint(1, 5) for name in names[:2]}
    running, stopped, events, down = [], [], [], set()

    def settings():
        classic = {
            "topics": random.sample(names, random.randint(1, 3)),
            "static": random.random() < 0.4,
            "client": random.choice(["kafka-python", "incremental", "group-consumer"]),
        }
        if "consumer" not in protocols:
            return classic
        return classic | speaking()

    def speaking():
        protocol = random.choice(protocols)
        clients = ["java", "librdkafka", "group-consumer"] + ["kafka-python"] * (
            protocol == "classic"
        )
        vote = random.choice([None, None, "uniform", "range"])
        return {"protocol": protocol, "client": random.choice(clients), "remote_assignor": vote}

    def span():
        return f"{random.choice(SPANS_MS)}ms"

    members = {f"m{n}": settings() for n in range(random.randint(1, 3))}
    running += members
    durability = {
        "replicas": random.randint(1, 3),
        "min_insync_replicas": 1,
        "unclean_election": random.random() < 0.3,
    }
    durability["min_insync_replicas"] = random.randint(1, durability["replicas"])
    topics = {name: {"partitions": count, **durability} for name, count in counts.items()}
    verbs = ["join", "join", "leave", "crash", "stall", "slow_poll", "cut", "subscribe", "failover"]
    verbs += ["topic"] * 2 * topic_changes + ["broker"] * 5 * broker_faults
    at_ms = random.choice([0, 1_000])
    for number in range(random.randint(1, 14)):
        at_ms += random.choice(GAPS_MS)
        event = {"at": f"{at_ms}ms"}
        verb = random.choice(verbs) if running else "join"
        if verb == "join":
            name = stopped.pop() if stopped and random.random() < 0.7 else f"n{number}"
            running.append(name)
            event |= {"join": name} | (settings() if name == f"n{number}" else {})
            if random.random() < 0.2:
                event["topics"] = settings()["topics"]
            if len(protocols) > 1:
                event |= speaking()
        elif verb in ("leave", "crash"):
            stopped.append(running.pop(random.randrange(len(running))))
            event[verb] = stopped[-1]
        elif verb == "subscribe":
            event |= {verb: random.choice(running), "topics": settings()["topics"]}
        elif verb == "failover":
            event |= {verb: "g", "for": span()}
        elif verb == "broker":
            broker = random.randint(1, 3)
            event["start_broker" if broker in down else "crash_broker"] = broker
            down ^= {broker}
        elif verb == "topic":
            name = random.choice(names)
            if name not in counts:
                counts[name] = random.randint(1, 4)
                event |= {"create": name, "partitions": counts[name]}
            elif random.random() < 0.6:
                counts[name] += random.randint(1, 2)
                event |= {"grow": name, "partitions": counts[name]}
            else:
                del counts[name]
                event["delete"] = name
        else:
            event |= {verb: random.choice(running), "for": span()}
        events.append(event)
    events += [{"at": f"{at_ms + 12_000}ms", "start_broker": broker} for broker in sorted(down)]
    if "z" not in {event.get("create") for event in events}:
        topics["z"] = 1

    group = {
        "assignor": random.choice(ASSIGNORS),
        "session_timeout": "6s",
        "heartbeat_interval": "1s",
        "max_poll_interval": random.choice(["4s", "10s", "5m"]),
        "metadata_max_age": random.choice(["2s", "5m"]),
        "members": members,
    }
    written = {
        "seed": seed,
        "brokers": 3,
        "cluster": {
            "initial_rebalance_delay": random.choice(["0", "500ms"]),
            "network_delay": random.choice(["0", "5ms", "5ms", "150ms"]),
            "broker_session_timeout": random.choice(["0", "2s"]),
        },
        "topics": topics,
        "groups": {"g": group},
        "events": events,
    }
    if "consumer" in protocols:
        written["cluster"] |= {
            "consumer_heartbeat_interval": "1s",
            "consumer_session_timeout": "6s",
            "consumer_assignment_interval": random.choice(["0", "1s", "3s"]),
            "migration_policy": random.choice(["bidirectional"] * 5 + POLICIES),
        }
    if records:
        group |= {
            "delivery": random.choice(DELIVERIES),
            "rate": random.choice([15, 40, 1_000]),
            "batch_size": random.choice([1, 10, 40]),
            "commit_interval": random.choice(["0", "1s", "5s"]),
        }
        written["producers"] = {
            "p": {
                "topic": "x",
                "partitioner": "id-mod",
                "rate": 30,
                "keys": 6,
                **(_writing(random) if broker_faults else {}),
            }
        }
        written["until"] = f"{at_ms + 1_000}ms"
    return written


def _writing(random):
    return random.choice(
        [{}, {}, {"acks": 0}, {"acks": 1}, {"idempotence": False}, {"retries": 0}, {"retries": 2}]
    )
