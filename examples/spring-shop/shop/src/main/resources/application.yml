server:
  port: 8080
---
spring.config.activate.on-profile: dev
management:
  endpoint:
    shutdown:
      enabled: true # for the restart script
---
spring.config.activate.on-profile: production
management.endpoint.shutdown.enabled: false
