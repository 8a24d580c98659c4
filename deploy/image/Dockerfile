# docker build -f deploy/image/Dockerfile -t thor-display:0.1.0 .
FROM node:26-slim AS build
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . ./

FROM build AS package
RUN mkdir -p app/bin && npm pack --silent && tar -xzf thor-display-*.tgz -C app --strip-components=1
WORKDIR /src/app
RUN cp ../package-lock.json . && npm ci --omit=dev --ignore-scripts --no-audit --no-fund
RUN chmod +x dist/api/cli/main.js && ln -s ../dist/api/cli/main.js bin/thor

FROM node:26-slim
COPY --from=package /src/app /app
# Views in this directory can import Thor and its dependencies.
WORKDIR /app/views
RUN echo "export { default } from 'thor-display/shop'" > thor.config.ts
ENV PATH=/app/bin:$PATH NODE_ENV=production THOR_HOST=0.0.0.0
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 1000:1000
EXPOSE 7400
ENTRYPOINT ["thor"]
CMD ["start"]
