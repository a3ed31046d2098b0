apiVersion: v2
name: shop
description: An application with one of everything, which knows nothing of Flotilla
version: 1.0.0
