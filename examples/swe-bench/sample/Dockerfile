FROM docker.io/library/python:3.12
ARG MODULE
WORKDIR /testbed
COPY repository/$MODULE.py .
RUN git init -q && git add . && git -c user.name=sample -c user.email=sample@localhost commit -qm "Start"
