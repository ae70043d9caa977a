"""Apache Kafka's own jars, resolved by Maven, and programs that run on them."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "java"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "kafka-assignors"
# Short-lived JVMs start sooner, and leave the cores to the tests, without the second compiler.
LIGHT_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx768m"]


def why_unavailable():
    """The reason that Java tests cannot run here, or None."""
    missing = [tool for tool in ("java", "javac", "mvn") if shutil.which(tool) is None]
    return f"needs a JDK 17+ and Maven; not on PATH: {', '.join(missing)}" if missing else None


def output_of(command, stdin=""):
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def _built_once(source, build, variant=""):
    """The cached path that `build(path)` made from this version of `source`."""
    CACHE.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(source.read_bytes() + variant.encode()).hexdigest()[:16]
    result = CACHE / f"{source.stem}-{digest}"
    with result.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not result.exists():
            build(partial := result.with_suffix(".partial"))
            partial.rename(result)
    return result


def classpath():
    """The newest broker, kafka-tools and kafka-clients."""
    return _resolved(SOURCES / "pom.xml")


def broker_classpath(release):
    return _resolved(SOURCES / "broker.pom.xml", f"-Dkafka.version={release}")


@cache
def _resolved(pom, *options):
    def resolve(output):
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={output}", *options]
        output_of(["mvn", "--quiet", "--batch-mode", "--file", pom, *goal])

    return _built_once(pom, resolve, "".join(options)).read_text()


def compiled(source):
    """The folder with the classes of one source file."""

    def compile_into(folder):
        options = ["-proc:none", "-encoding", "UTF-8", "-cp", classpath()]
        output_of(["javac", *options, "-d", folder, source])

    return _built_once(source, compile_into)


def java_command(main, *arguments, log_level="error"):
    """The command line for one of Kafka's main classes, or for `tests/java/<main>.java`."""
    path = classpath()
    source = SOURCES / f"{main}.java"
    if source.exists():
        path += os.pathsep + str(compiled(source))
    logging = f"-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}"
    options = [*LIGHT_JVM, logging, "-Dfile.encoding=UTF-8", "-cp", path]
    return ["java", *options, main, *map(str, arguments)]


def run_java(main, *arguments, stdin=""):
    """Run a Java program to its end and return what it printed."""
    return output_of(java_command(main, *arguments), stdin)
