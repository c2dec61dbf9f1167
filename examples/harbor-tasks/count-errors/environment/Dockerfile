FROM debian:bookworm-slim
COPY app.log /var/log/
WORKDIR /app
