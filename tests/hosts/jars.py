"""Class paths as users have them: their own classes, and only the jars that they need."""

import os
from functools import cache
from pathlib import Path

from tests.support import java

ZOO = Path(__file__).parent / "zoo"


def kafka(*names):
    jars = java.classpath().split(os.pathsep)
    return [jar for jar in jars if Path(jar).parts[-3] in names]


@cache
def clients():
    return (str(java.compiled(ZOO / "ClientZoo.java")), *kafka("kafka-clients", "slf4j-api"))


@cache
def brokers():
    names = "kafka-group-coordinator-api", "kafka-group-coordinator", "kafka-server-common"
    return (str(java.compiled(ZOO / "BrokerZoo.java")), *clients(), *kafka(*names))
