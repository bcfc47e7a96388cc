# From the root of the repository: docker build -f deploy/Dockerfile -t reins:0.1.0 .
FROM node:22-bookworm AS build
WORKDIR /opt/reins
COPY . .
# No dependency needs its install script here.
# The Kubernetes client is an optional peer, so it is made a dependency before pruning.
RUN npm ci --ignore-scripts \
  && npm run build \
  && npm pkg delete peerDependencies peerDependenciesMeta \
  && npm install --save-prod --ignore-scripts @kubernetes/client-node@1 \
  && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
COPY --from=build /opt/reins /opt/reins
RUN ln -s /opt/reins/dist/cli/main.js /usr/local/bin/reins
USER 1000
WORKDIR /home/node
ENTRYPOINT ["reins"]
