variable "greeting" {
  default = "Hello"
}

job "hello" {
  constraint {
    attribute = "${meta.role}"
    value     = "web"
  }

  group "web" {
    count = 2

    network {
      port "http" {}
    }

    update {
      min_healthy_time = "1s"
    }

    service {
      name     = "hello"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "1s"
      }
    }

    task "server" {
      driver = "raw_exec"

      config {
        command = "python3"
        args    = ["-m", "http.server", "--bind", "${NOMAD_IP_http}", "--directory", "local", "${NOMAD_PORT_http}"]
      }

      template {
        destination = "local/index.html"
        data        = "${var.greeting} from serai\n"
      }

      resources {
        memory = 64
      }
    }
  }
}
