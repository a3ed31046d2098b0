web: {image: "web:1", replicas: 6}
cache: {image: "cache:1", replicas: 2}
db: {image: "db:1", replicas: 2}
password: first
coupons: [spring, summer]
