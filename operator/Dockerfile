# The operator. Build from the repository's root:
#   docker build -f operator/Dockerfile -t localhost/rlsweep-operator:0.2.0 .
ARG BASE=python:3.11-slim

FROM ${BASE} AS requirements
COPY pyproject.toml /
RUN python -c "import tomllib; p = tomllib.load(open('/pyproject.toml', 'rb'))['project']; \
ui = ('flask', 'itables', 'plotly', 'scikit-learn', 'waitress'); \
print(*[r for r in p['dependencies'] if not r.startswith(ui)], \
*p['optional-dependencies']['operator'], sep='\n')" > /requirements.txt

FROM ${BASE}
# For building behind a mirror.
ARG PIP_FIND_LINKS
ARG PIP_CERT
ENV PATH=/opt/venv/bin:$PATH PYTHONPATH=/opt/rlsweep
COPY --from=requirements /requirements.txt /opt/
RUN python -m venv /opt/venv && pip install --no-cache-dir -r /opt/requirements.txt
# The official images ship the standard library with no bytecode, and each command's pod starts in this one.
RUN python -c "import compileall, os, re; \
compileall.compile_dir(os.path.dirname(os.__file__), rx=re.compile('/tests?/'), quiet=2)"
COPY operator/rlsweep /opt/rlsweep/rlsweep
RUN chmod -R a+rX /opt/rlsweep && python -m compileall -q /opt/rlsweep
USER 65532:65532
# kopf asks for the user's name, and this one has none.
ENV USER=rlsweep
CMD ["python", "-m", "rlsweep.cluster"]
